"""Every policy after the writes, as pure functions: `rounds` after each round, and `verdict` at the end of a pass."""
