"""Writing the operator's files: a starter manifest, pins, and the demo."""
