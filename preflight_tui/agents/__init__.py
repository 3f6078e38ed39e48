"""The agents. Each has a package here and a line in `table`, and no other code names it."""
