"""The controller's own pipeline, run to its end on one thread: against the sandbox, or read-only against the real thing."""
