"""The execution core: gates, reuse, scheduling and the launch boundary."""
