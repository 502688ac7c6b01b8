"""Every policy before the writes, as pure functions. Start with `planner`."""
