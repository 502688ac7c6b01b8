"""The part of EC2 that load balancers touch."""

from pkg.sandbox.services.ec2 import ingress_rules, instances, network, security_groups, tags

__all__ = ["ingress_rules", "instances", "network", "security_groups", "tags"]
