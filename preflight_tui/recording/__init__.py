"""The processes of a recorded launch: they keep its output and see its end, and change nothing that it can notice."""
