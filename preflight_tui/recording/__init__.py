"""The processes of a recorded launch, which keep the agent's output and see its end without changing how it runs.

The recorder stays as the agent's `parent`, and `forwarding` passes its signals on. The `copier` carries the agent's
output to the real streams and to the `log`.
"""
