"""Reads manifests from files, and does to them what an API server would: validation, defaults and storage."""
