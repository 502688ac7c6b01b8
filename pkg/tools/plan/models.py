"""The traffic models of a stack before and after a plan, with backends named by their Services."""

from collections.abc import Iterator
from functools import cache

from msgspec.structs import replace

from pkg.k8s.bindings import BindingSpec
from pkg.model.guests import names_of_others_groups
from pkg.model.names import name_in
from pkg.model.stack import BACKEND_GROUP, Listener, LoadBalancer, Permission, SecurityGroup, Stack, reference
from pkg.model.traffic import TrafficModel
from pkg.tools.plan.backends import Backends, ServiceBackend


class PodGuess:
    """Whether a backend has pods, before and after. Where the files do not tell, it notes what it has assumed."""

    def __init__(self, before: Backends, after: Backends) -> None:
        self.old = before
        self.new = after
        self.assumptions: dict[str, None] = {}
        self.after = cache(self._after)

    def before(self, backend: ServiceBackend) -> bool:
        return self.old.has_pods(backend) is not False

    def _after(self, backend: ServiceBackend) -> bool:
        old, new = self.old.services.get(backend.key), self.new.services.get(backend.key)
        if new is None:
            return False
        if old and old.spec.selector and not new.spec.selector:
            self.assumptions[f"{new.ref} loses its selector, and nothing else keeps its endpoints."] = None
            return False
        if (known := self.new.has_pods(backend)) is not None:
            return known
        no_workloads = self.old.knows_no_pod and self.new.knows_no_pod
        if old is None:
            is_elsewhere = no_workloads
        else:
            is_as_before = old.spec.selector == new.spec.selector and not self.old.has_pods(backend)
            is_elsewhere = is_as_before and (no_workloads or backend.key in self.old.used)
        outcome = "its pods are declared elsewhere" if is_elsewhere else "it has no pods"
        self.assumptions[f"No workload in the files has the labels that {new.ref} selects, so {outcome}."] = None
        return is_elsewhere


class StackModels:
    def __init__(
        self, live: Stack, wanted: Stack, pods: PodGuess, backend_group: str | None, *, in_place: bool = True
    ) -> None:
        """Unless the change is `in_place`, the wanted stack is new, and keeps nothing of the other."""
        self._live = live
        self._wanted = wanted
        if in_place:
            self._wanted = replace(
                wanted, load_balancers=tuple(_in_effect(balancer, live) for balancer in wanted.load_balancers)
            )
        self._pods = pods
        self._backend_group = backend_group
        groups = *live.target_groups, *wanted.target_groups
        templates = ((reference(group.id), group.binding) for group in groups if group.binding)
        self._names = {reference(group.id): group.name for group in groups}
        self._names |= names_of_others_groups(live)
        self._templates = {group: (template.namespace, template.spec) for group, template in templates}
        self.balancer_ids = sorted({balancer.id for balancer in (*live.load_balancers, *wanted.load_balancers)})

    @property
    def pods_change(self) -> bool:
        groups = self._live.forwarded_groups()
        return any(self._has_pods(group, after=False) != self._has_pods(group, after=True) for group in groups)

    def model(self, balancer_id: str, *, after: bool) -> TrafficModel:
        return TrafficModel(
            self._with_every_source(self._wanted if after else self._live, after=after),
            cache(lambda group: self._has_pods(group, after=after)),
            balancer_id,
            cache(lambda group: self._name(group, after=after)),
        )

    def _binding(self, group: str, *, after: bool) -> tuple[str, BindingSpec] | None:
        """Returns the namespace and spec of the binding that fills the target group."""
        bindings = (self._pods.new if after else self._pods.old).bindings
        binding = bindings.get(group) or bindings.get(name_in(group))
        return (binding.namespace, binding.spec) if binding else self._templates.get(group)

    def _has_pods(self, group: str, *, after: bool) -> bool:
        if binding := self._binding(group, after=after):
            return (self._pods.after if after else self._pods.before)(ServiceBackend.of(*binding))
        return self._binding(group, after=False) is None  # else its binding goes, and its targets with it

    def _name(self, group: str, *, after: bool) -> str:
        if binding := self._binding(group, after=after):
            return (self._pods.new if after else self._pods.old).name(ServiceBackend.of(*binding))
        return self._names.get(group) or name_in(group)

    def _with_every_source(self, stack: Stack, *, after: bool) -> Stack:
        """Gives each load balancer a security group for what admits its clients, if that is no group of the stack's."""
        known = {key for group in stack.security_groups for key in (group.arn, reference(group.id))}
        known |= {BACKEND_GROUP, self._backend_group or ""}
        balancers, groups = [], list(stack.security_groups)
        for balancer in stack.load_balancers:
            # The rules of a user's group are not known, so its clients count as one source of their own.
            sources = [Permission("-1", 0, 0, group) for group in balancer.security_groups if group not in known]
            for listener in () if balancer.security_groups else balancer.listeners:
                sources += self._admitted_by_nodes(listener, after=after)
            if sources:
                groups.append(SecurityGroup(balancer.id, "", "", dict.fromkeys(sources, "")))
                balancer = replace(balancer, security_groups=(*balancer.security_groups, reference(balancer.id)))
            balancers.append(balancer)
        return replace(stack, load_balancers=tuple(balancers), security_groups=tuple(groups))

    def _admitted_by_nodes(self, listener: Listener, *, after: bool) -> Iterator[Permission]:
        """Yields the sources that the node rules admit.

        An NLB without security groups passes everybody on, and leaves the choice to those.
        """
        for binding in filter(None, (self._binding(group, after=after) for group in listener.forwarded_groups())):
            rules = binding[1].networking.ingress if binding[1].networking else ()
            cidrs = [peer.ip_block.cidr for rule in rules for peer in rule.peers if peer.ip_block]
            for cidr in cidrs or ["0.0.0.0/0"]:
                yield from (Permission(protocol, listener.port, listener.port, cidr) for protocol in ("tcp", "udp"))


def _in_effect(wanted: LoadBalancer, live: Stack) -> LoadBalancer:
    """Returns the load balancer as it will be: it keeps each live guard that the stack leaves unmanaged."""
    old = live.balancer(wanted.id)
    if old is None or old.scheme != wanted.scheme:
        return wanted
    mutual_tls = {listener.port: listener.mutual_tls for listener in old.listeners}
    listeners = (
        replace(listener, mutual_tls=listener.mutual_tls or mutual_tls.get(listener.port))
        if listener.protocol == "HTTPS"
        else listener
        for listener in wanted.listeners
    )
    return replace(
        wanted,
        listeners=tuple(listeners),
        wafv2_acl=old.wafv2_acl if wanted.wafv2_acl is None else wanted.wafv2_acl,
        waf_acl=old.waf_acl if wanted.waf_acl is None else wanted.waf_acl,
    )
