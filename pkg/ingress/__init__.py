"""Ingress groups to ALBs. `build.build_group` is the way in."""
