"""The controller's own pipeline, run to its end on one thread: in the sandbox, or read-only on the real thing."""
