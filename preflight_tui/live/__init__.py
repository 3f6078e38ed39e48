"""A project or an overview that is kept open, with no user interface.

A watched one only keeps its view up to date. An open one adds the operator's actions and a queue of attempts.
"""
