"""Slim typed Kubernetes objects, and the API client."""
