"""How slow, stale and awkward the sandbox's AWS is. Any knob may be turned between two calls."""

from dataclasses import dataclass, field


@dataclass(eq=False)
class Knobs:
    # Whether the quotas that an account can raise apply. The fixed limits always do.
    quotas: bool = True
    # Quotas that differ from AWS's defaults, by the code with which AWS refuses.
    quota_values: dict[str, int] = field(default_factory=dict)
    # Whether security groups decide health and traffic. If not, everything is let through. A target has the groups of
    # its instance, ENI or ALB. They must admit the load balancer's groups, or its address in the target's zone. Where
    # an NLB preserves the client's address, that address counts for traffic instead.
    enforces_security_groups: bool = True
    # How long a target stays `initial`, once it is registered and its group is in use.
    seconds_to_healthy: float = 0
    # How long an NLB takes to register a target, before those checks begin.
    seconds_to_register: float = 0
    # How long a load balancer stays `provisioning`.
    seconds_to_active: float = 0
    # How long after that its DNS name still does not resolve.
    seconds_to_resolve: float = 0
    # How long after its request a certificate can be issued.
    seconds_to_issue: float = 0
    # How long an accelerator stays `IN_PROGRESS` after a change.
    seconds_to_deploy: float = 0
    # The private CAs whose certificates fail.
    failing_authorities: set[str] = field(default_factory=set)
    # How long a deregistered target is listed as `draining`. None is its group's deregistration delay.
    drain_seconds: float | None = None
    # How long the data plane still sends to a deregistered target.
    deregistration_lag: float = 0
    # How long a new resource is not found, and a deleted one still holds on to what it used.
    consistency_lag: float = 0
    # The most items in a page, where that is fewer than AWS would send.
    page_size: int | None = None
    # Real seconds that every call takes, whatever the clock.
    latency: float = 0
    # Whether AWS's token buckets apply.
    throttled: bool = False
    # Whether lists come back in a random (but repeatable) order.
    shuffle: bool = False
    # Addresses and instance ids that fail their health checks.
    failing_targets: set[str] = field(default_factory=set)
    # How many security group rules a prefix list counts for. One, if it is not named here.
    prefix_list_sizes: dict[str, int] = field(default_factory=dict)
    shield_subscribed: bool = True
    # Names of the load balancers that AWS fails to provision.
    failing_balancers: set[str] = field(default_factory=set)
    # Whether instances and their interfaces are hidden from calls that only filter, as EKS Auto Mode's can be.
    hides_instances: bool = False
    # Whether DescribeTags refuses ARNs of several kinds. AWS does not say.
    one_kind_per_tag_call: bool = False
