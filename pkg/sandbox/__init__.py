"""A local stand-in for an AWS account."""
