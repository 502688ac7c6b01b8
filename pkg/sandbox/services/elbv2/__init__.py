"""Elastic Load Balancing: Application and Network Load Balancers."""

from pkg.sandbox.services.elbv2 import (
    attributes,
    capacity,
    certificates,
    listeners,
    load_balancers,
    rules,
    tags,
    target_groups,
    targets,
    trust_stores,
)

__all__ = [
    "attributes",
    "capacity",
    "certificates",
    "listeners",
    "load_balancers",
    "rules",
    "tags",
    "target_groups",
    "targets",
    "trust_stores",
]
