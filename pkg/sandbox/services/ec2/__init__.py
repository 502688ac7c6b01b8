"""The part of EC2 that load balancers touch."""

from pkg.sandbox.services.ec2 import endpoint_services, ingress_rules, instances, network, security_groups, tags

__all__ = ["endpoint_services", "ingress_rules", "instances", "network", "security_groups", "tags"]
