"""Every read that a decision needs. Nothing here writes to AWS."""
