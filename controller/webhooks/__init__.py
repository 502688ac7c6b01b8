"""Admission webhooks. Every replica serves them, from its own caches."""
