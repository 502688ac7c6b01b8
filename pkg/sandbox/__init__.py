"""Local stand-ins for the two things the controller talks to: an AWS account and a Kubernetes cluster.

Nothing is imported here, so that a user of one half does not pay for the other.
"""
