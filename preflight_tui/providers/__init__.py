"""Workers: a launch command line, and a way to probe under its policy without a model."""
