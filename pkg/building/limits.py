"""What AWS never allows, found before the first write. Quotas that an account can raise are only measured."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pkg.model.network import family_of
from pkg.model.problems import ConfigError
from pkg.model.routing import HOST, METHOD, PATH, SOURCE_IP, Actions, Condition, FixedResponse, Forward, Redirect
from pkg.model.settings import Settings
from pkg.model.stack import Stack

_LONGEST_VALUE, _MOST_GROUPS, _LONGEST_BODY = 128, 5, 1024
NEAR_QUOTA = 0.9
MOST_TARGET_GROUPS = 500  # of one object
MOST_RULES = 1000  # of one object, over all its ports: ten times AWS's default quota for a load balancer


def check_rule_count(count: int) -> None:
    if count > MOST_RULES:
        raise ConfigError(
            f"over all its ports it comes to {count} rules, and the limit for one object is {MOST_RULES}", "Split it"
        )


def condition_faults(conditions: Sequence[Condition]) -> Iterator[ConfigError]:
    for field in (HOST, PATH, METHOD, SOURCE_IP):
        if sum(found.field == field for found in conditions) > 1:
            yield ConfigError(f"the rule has several {field} conditions", "Put the values into one")
    for found in conditions:
        for value in (*found.values, *found.regex_values, *(pair.value for pair in found.pairs)):
            if not 0 < len(value) <= _LONGEST_VALUE:
                wrong = f"the {found.field} value {value[:40]!r} has {len(value)} characters"
                yield ConfigError(wrong, f"AWS allows 1 to {_LONGEST_VALUE}: change it")
        for host in found.values if found.field == HOST else ():
            if "." not in host or not re.fullmatch(r"[A-Za-z*?]+", host.rpartition(".")[2]):
                yield ConfigError(f"AWS does not allow the host {host}", "Use one that ends in a dot and letters")


def action_faults(settings: Settings, actions: Actions, protocol: str) -> Iterator[ConfigError]:
    last = actions[-1]
    if isinstance(last, Forward):
        groups = [target.group for target in last.targets]
        if len(groups) > _MOST_GROUPS:
            yield ConfigError(f"it forwards to {len(groups)} target groups", f"AWS allows {_MOST_GROUPS}: remove some")
        if len(groups) > 1 and not settings.enabled("WeightedTargetGroups"):
            yield ConfigError("the feature gate WeightedTargetGroups is off", "Forward to one target group")
        if len(groups) > 1 and "QUIC" in protocol:
            yield ConfigError("a QUIC listener takes no weights", "Forward to one target group")
        if len(set(groups)) < len(groups):
            yield ConfigError("it names a target group twice", "Name it once, with the sum of the weights")
        if last.sticky and not last.sticky_seconds and protocol.startswith("HTTP"):
            yield ConfigError("stickiness has no duration", "Add durationSeconds")
    elif isinstance(last, FixedResponse):
        if not re.fullmatch(r"[245][0-9][0-9]", last.status_code):
            wrong = f"a fixed response cannot have the status {last.status_code[:20]!r}"
            yield ConfigError(wrong, "Use 2xx, 4xx or 5xx")
        if len(last.message_body or "") > _LONGEST_BODY:
            yield ConfigError("the response's body is too long", f"Keep it to {_LONGEST_BODY} characters")
    elif isinstance(last, Redirect) and (protocol, last.protocol) == ("HTTPS", "HTTP"):
        yield ConfigError("AWS does not redirect from HTTPS to HTTP", "Keep the protocol")


class Usage(NamedTuple):
    quota: str
    used: int
    default: int

    @property
    def ratio(self) -> float:
        return self.used / self.default


def quota_usage(stack: Stack) -> list[Usage]:
    """Against AWS's defaults: we cannot read what an account has had raised."""
    listeners = list(stack.listeners())
    families = [family_of(rule.source) for group in stack.security_groups for rule in group.permissions]
    return [
        Usage("rules", sum(len(listener.rules) for listener in listeners), 100),
        Usage("listeners", max((len(balancer.listeners) for balancer in stack.load_balancers), default=0), 50),
        Usage("certificates", sum(len(listener.extra_certificates) for listener in listeners), 25),
        Usage("target groups", len(stack.target_groups), 100),
        Usage("security group rules", max(families.count("ipv4"), families.count("ipv6")), 60),
    ]
