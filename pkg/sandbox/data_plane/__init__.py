"""Serves the sandbox's load balancers and accelerators on loopback.

Nothing is forwarded. A stand-in answers for each target, in this process.

HTTP/2 is served with TLS by ALPN, or without TLS through an NLB. A request that the group's protocol version does not
allow gets 464. Any gRPC method returns one message, with the pod's name in field 1. UDP is served only on the
listener's own local port, and the answer is the pod's name. An NLB before an ALB passes TLS on. An accelerator applies
port overrides, and fails open.
"""
