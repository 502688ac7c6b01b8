"""From a Stack to AWS: bind it to what exists, hold back what must wait, diff, apply. `deployer` is the way in."""
