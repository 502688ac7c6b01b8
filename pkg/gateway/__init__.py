"""Gateways to ALBs and NLBs. `build.build_gateway` is the way in."""
