"""Ingress groups to ALBs. `group.build_group` is the way in."""
