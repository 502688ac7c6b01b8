"""What AWS never allows, found before the first write."""

import re
from collections.abc import Iterator, Sequence

from pkg.model.problems import ConfigError
from pkg.model.routing import HOST, METHOD, PATH, SOURCE_IP, Actions, Condition, FixedResponse, Forward, Redirect
from pkg.model.settings import Settings

_LONGEST_VALUE = 128  # of a condition
_MOST_GROUPS = 5  # of a forward action
_LONGEST_BODY = 1024  # of a fixed response
MOST_TARGET_GROUPS = 500  # of one object
MOST_RULES = 1000  # of one object, over all its ports: ten times AWS's default quota for a load balancer


def check_rule_count(count: int) -> None:
    if count > MOST_RULES:
        raise ConfigError(
            f"over all its ports it comes to {count} rules, and the limit for one object is {MOST_RULES}", "Split it"
        )


def condition_faults(conditions: Sequence[Condition]) -> Iterator[ConfigError]:
    for field in (HOST, PATH, METHOD, SOURCE_IP):
        if sum(condition.field == field for condition in conditions) > 1:
            yield ConfigError(f"the rule has several {field} conditions", "Put the values into one")
    for condition in conditions:
        for value in (*condition.values, *condition.regex_values, *(pair.value for pair in condition.pairs)):
            if not 0 < len(value) <= _LONGEST_VALUE:
                wrong = f"the {condition.field} value {value[:40]!r} has {len(value)} characters"
                yield ConfigError(wrong, f"AWS allows 1 to {_LONGEST_VALUE}: change it")
        for host in condition.values if condition.field == HOST else ():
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
