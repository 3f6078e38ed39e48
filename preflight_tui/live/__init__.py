"""A project that is kept open: its live view, its queue of attempts and its actions, with no user interface."""
