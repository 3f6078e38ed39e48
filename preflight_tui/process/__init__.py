"""Running a probe: start its command, mask and log its output, and end every process that it began."""
