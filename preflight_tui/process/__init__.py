"""One probe's processes: start them, stream their output, and end every one."""
