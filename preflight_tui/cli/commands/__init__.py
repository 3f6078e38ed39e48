"""One module for each command, named after it. Its `main` takes the parsed options and returns the exit code."""
