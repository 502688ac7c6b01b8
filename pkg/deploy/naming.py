"""Saying ARNs, actions and other values in a user's terms."""

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from pkg.deploy.change import Change, Verb
from pkg.k8s.bindings import BINDING
from pkg.k8s.core import SERVICE
from pkg.k8s.meta import Json
from pkg.model.accelerator import AcceleratorEndpoint, PortOverride, PortRange
from pkg.model.certificate import Certificate
from pkg.model.guests import names_of_others_groups
from pkg.model.names import name_in
from pkg.model.routing import Action, Cognito, FixedResponse, Forward, Jwt, Oidc, Redirect, Transform
from pkg.model.stack import (
    BACKEND_GROUP,
    LoadBalancer,
    Permission,
    SecurityGroup,
    Stack,
    SubnetMapping,
    Target,
    TargetGroup,
    reference,
)
from pkg.runtime.cache import Caches


class Namer:
    """Puts one stack's ARNs, references and actions into words, for the wanted stack and the live one."""

    def __init__(self, caches: Caches, backend_group: str | None, wanted: Stack | None, live: Stack) -> None:
        self._caches = caches
        self._live = live
        self._others_groups = names_of_others_groups(live)
        self.groups: dict[str, TargetGroup] = {group.arn: group for group in live.target_groups}
        self._names = {BACKEND_GROUP: "the shared backend group"}
        self._names[backend_group or BACKEND_GROUP] = self._names[BACKEND_GROUP]
        for stack in filter(None, (live, wanted)):
            named: list[SecurityGroup | LoadBalancer] = [*stack.security_groups, *stack.load_balancers]
            for resource in named:
                self._names |= dict.fromkeys(filter(None, (resource.arn, reference(resource.id))), resource.name)
        for certificate in wanted.of(Certificate) if wanted else ():
            self._names |= dict.fromkeys(filter(None, (certificate.arn, reference(certificate.id))), certificate.name)
        self.groups |= {reference(group.id): group for group in (wanted.target_groups if wanted else ())}

    def arn(self, group: str) -> str | None:
        """Returns the ARN of the live target group for an ARN or a reference, if there is one."""
        if group.startswith("arn:"):
            return group
        return next(
            (live_group.arn for live_group in self._live.target_groups if live_group.can_be(self.groups[group])), None
        )

    def backend(self, group: str) -> str:
        """`namespace/service:port`, or else the target group's name."""
        known = self.groups.get(group)
        bindings = [known.binding] if known and known.binding else self._caches[BINDING].find("arn", group)
        for binding in bindings:
            return f"{binding.namespace}/{binding.spec.service_ref.name}:{binding.spec.service_ref.port}"
        return known.name if known else self._others_groups.get(group, name_in(group))

    def other_names(self, group: str) -> list[str]:
        """Returns the backend's other spellings: a Service's port can be given by its name or by its number."""
        key, _, given = self.backend(group).partition(":")
        service = self._caches[SERVICE].get(key)
        ports = ((port.name, str(port.port)) for port in (service.spec.ports if service else ()))
        return [f"{key}:{name}" for names in ports if given in names for name in names if name not in ("", given)]

    def action(self, action: Action) -> str:
        if isinstance(action, Forward):
            backends = []
            for target in action.targets:
                shows_weight = len(action.targets) > 1 or not target.weight
                backends.append(self.backend(target.group) + (f" (weight {target.weight})" if shows_weight else ""))
            return ", ".join(backends) + (" with stickiness" if action.sticky else "")
        if isinstance(action, Redirect):
            to = f"{action.protocol}://{action.host}:{action.port}{action.path}?{action.query}"
            return f"redirect {action.status_code[-3:]} to {to}"
        if isinstance(action, FixedResponse):
            return f"respond {action.status_code}" + (f" {action.message_body!r}" if action.message_body else "")
        return f"sign in at {action.user_pool_domain}" if isinstance(action, Cognito) else self._by_issuer(action)

    def _by_issuer(self, action: Oidc | Jwt) -> str:
        return f"{'sign in at' if isinstance(action, Oidc) else 'check the token of'} {action.issuer}"

    def actions(self, actions: tuple[Action, ...]) -> str:
        return ", then ".join(map(self.action, actions))

    def value(self, value: Any) -> Any:
        """Returns a field's value as JSON, with names in place of ARNs."""
        if isinstance(value, tuple | list):
            return (
                self.actions(tuple(value))
                if value and isinstance(value[0], Action)
                else [self.value(element) for element in value]
            )
        if isinstance(value, dict):
            return {key: self.value(element) for key, element in sorted(value.items())}
        if isinstance(value, Permission):
            return str(msgspec.structs.replace(value, source=self.value(value.source)))
        if isinstance(value, Target):
            return f"{self.value(value.id)}:{value.port}"
        if isinstance(value, PortRange):
            return str(value)
        if isinstance(value, PortOverride):
            return f"{value.listener_port} to {value.endpoint_port}"
        if isinstance(value, AcceleratorEndpoint):
            name = (
                value.endpoint_id.split("/")[2]
                if ":loadbalancer/" in value.endpoint_id and value.endpoint_id.count("/") > 1
                else value.endpoint_id
            )
            return f"{name} (weight {value.weight}{'' if value.preserves_client_ip else ', hides the client'})"
        if isinstance(value, SubnetMapping):
            return " ".join(filter(None, msgspec.structs.astuple(value)))
        if isinstance(value, Transform):
            return " ".join([value.type, *(f"{rewrite.regex} to {rewrite.replace}" for rewrite in value.rewrites)])
        return self._names.get(value, value) if isinstance(value, str) else msgspec.to_builtins(value)

    def fields(self, fields: Iterable[tuple[str, Any, Any]]) -> list[Json]:
        """Returns each field's `name`, `old` and `new`. A mapping gives a field for each key that differs."""
        return [entry for name, old, new in fields for entry in differences(name, self.value(old), self.value(new))]


def differences(name: str, old: Any, new: Any) -> Iterator[Json]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in sorted(old | new):
            yield from differences(f"{name}.{key}", old.get(key), new.get(key))
    elif old != new or name == "client_secret":
        yield {"name": name, "old": old, "new": new}


def essentials(change: Change) -> Iterator[tuple[str, Any, Any]]:
    """Yields the fields that are shown for a resource that is created or deleted."""
    for name in change.kind.essentials:
        value = getattr(change.resource, name)
        value = (sorted(value) if isinstance(value, dict) else value) or None
        yield (name, value, None) if change.verb is Verb.DELETE else (name, None, value)
