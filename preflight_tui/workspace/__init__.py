"""The project as a probe meets it: its source, the copy of it, its environment and its tools."""
