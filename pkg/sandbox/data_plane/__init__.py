"""Serves the sandbox's load balancers and accelerators on loopback.

Nothing is forwarded. A stand-in answers for each target, in this process.
"""
