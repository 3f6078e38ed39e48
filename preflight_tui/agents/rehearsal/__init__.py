"""Probing through an agent's real launch, with a scripted endpoint on loopback in the place of its model.

An agent's package supplies an `Agent` and a `Script` (see `agent`). Nothing here knows any agent.
"""
