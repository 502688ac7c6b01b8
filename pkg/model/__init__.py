"""Frozen values that say what should exist in AWS, or what does. Both sides of a diff use these types."""
