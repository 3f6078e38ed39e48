"""What a run stores, outside the workspace."""
