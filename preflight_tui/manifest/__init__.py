"""The files that an operator writes: their models, and loading them with errors that help."""
