"""What to do about a failed probe: hints for the operator, and grants for `fix` to try."""
