"""What the operator does to a run: approve, pause, resume and clean."""
