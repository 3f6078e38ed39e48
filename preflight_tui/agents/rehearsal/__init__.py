"""Probing through an agent's real launch, with a scripted endpoint on loopback in the place of its model.

`prober` is the way in. It follows the launch command to the agent's `program`, opens a `session` there, and drives
that with the agent's own `script`. Nothing here knows any agent.
"""
