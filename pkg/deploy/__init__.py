"""From a Stack to AWS: observe, plan, execute. `deployer` is the way in, and `planner` holds every policy."""
