"""The toolchains. Each has a module or package here and a line in `table`, and no other code names it."""
