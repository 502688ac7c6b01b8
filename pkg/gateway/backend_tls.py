"""BackendTLSPolicy: which backends are spoken to by TLS.

Upstream does not read the kind, so a backend that has a policy may already be served in clear. That is left so, and
reported. The Gateway's state remembers the policies that were there when we first looked: any other one takes effect,
and so does one of those once it is edited.
"""

from collections.abc import Iterable

from pkg.building.context import Context
from pkg.building.grants import is_granted
from pkg.gateway.attachment import RouteAttachment
from pkg.k8s.core import Service, ServicePort
from pkg.k8s.gateway import BACKEND_TLS_POLICY, BackendTlsPolicy, Gateway, unknown_policy_target
from pkg.k8s.meta import seconds_of
from pkg.model.problems import Undetermined
from pkg.model.stack import Stack
from pkg.runtime.view import View

ENCRYPTED = "HTTPS", "TLS"

# In the Gateway's `Judged.securing`
_HAS_LOOKED = "tls-policies"
_UNREAD_SINCE = "tls-policies-unread-since:"
_INHERITED = "tls-policy-inherited:"


def policies_for(service: Service, port: ServicePort, view: View) -> list[BackendTlsPolicy]:
    """Returns the policies that ask for TLS to one port of a Service."""
    view.find(BACKEND_TLS_POLICY, "target", unknown_policy_target(service.namespace))  # raises if there is one
    policies = view.find(BACKEND_TLS_POLICY, "target", service.key)
    return [policy for policy in policies if not policy.sections_of(service.name).isdisjoint(("", port.name))]


def stray_policies(service: Service, view: View) -> list[BackendTlsPolicy]:
    """Returns the policies that name a port which the Service does not have. They may mean any."""
    names = {"", *(port.name for port in service.spec.ports)}
    policies = view.find(BACKEND_TLS_POLICY, "target", service.key)
    return [policy for policy in policies if policy.sections_of(service.name) - names]


def policies_in_use(attachments: Iterable[RouteAttachment], view: View) -> list[BackendTlsPolicy]:
    """Returns the policies of every Service that an attached route may use, whether or not that route is frozen."""
    policies = {}
    for attachment in attachments:
        route = attachment.route
        refs = [ref for rule in route.spec.rules for ref in rule.backend_refs if ref.kind == "Service"]
        for ref in refs if None in attachment.parents.values() else ():
            namespace = ref.namespace or route.namespace
            for policy in view.find(BACKEND_TLS_POLICY, "target", f"{namespace}/{ref.name}", partial=True):
                try:
                    if is_granted(route, "", "Service", namespace, ref.name, view):
                        policies[policy.key] = policy
                except Undetermined:
                    continue  # the route is frozen, and has been told
    return list(policies.values())


class InheritedPolicies:
    """The policies that one Gateway's backends had before we could act on them."""

    def __init__(self, context: Context, gateway: Gateway, live: Stack, in_use: Iterable[BackendTlsPolicy]) -> None:
        remembered = context.state.judged_of(gateway.ref).securing
        own = [entry for entry in remembered if entry.startswith((_HAS_LOOKED, _INHERITED))]
        self.to_remember: list[str]
        if not context.view.can_read(BACKEND_TLS_POLICY):
            self.to_remember = own or [f"{_UNREAD_SINCE}{int(context.now)}"]
            return
        if _HAS_LOOKED in own or live.balancer() is None:
            inherited = [policy for policy in in_use if _entry(policy) in own]
        else:
            times = [entry.removeprefix(_UNREAD_SINCE) for entry in own]
            since = next((float(time) for time in times if time.isdecimal()), float("inf"))
            inherited = [policy for policy in in_use if seconds_of(policy.metadata.creation_timestamp) < since]
        self.to_remember = [_HAS_LOOKED, *sorted(map(_entry, inherited))]

    def __contains__(self, policy: BackendTlsPolicy) -> bool:
        return _entry(policy) in self.to_remember


def _entry(policy: BackendTlsPolicy) -> str:
    return f"{_INHERITED}{policy.metadata.uid}:{policy.metadata.generation}"
