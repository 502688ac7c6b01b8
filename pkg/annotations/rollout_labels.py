"""The namespace labels that switch readiness gates and safe termination. With no label, both are on.

GATE_LABEL      SAFE_TERMINATION_LABEL    gates   safe termination
not disabled    not disabled              on      on
not disabled    disabled                  on      off
disabled        not enabled               off     off
disabled        enabled                   off     on
"""

from collections.abc import Mapping

from pkg.k8s.core import Namespace
from pkg.model.problems import ConfigError
from pkg.model.settings import Settings

GATE_LABEL = "elbv2.k8s.aws/pod-readiness-gate-inject"
SAFE_TERMINATION_LABEL = "lbc/safe-termination"
ENABLED = "enabled"
DISABLED = "disabled"


def wants_gates(labels: Mapping[str, str], settings: Settings) -> bool:
    return settings.enable_pod_readiness_gate_inject and labels.get(GATE_LABEL) != DISABLED


def wants_safe_termination(labels: Mapping[str, str], settings: Settings) -> bool:
    """Without a label of its own it follows the gates, so that one label or flag leaves the pods unchanged."""
    value = labels.get(SAFE_TERMINATION_LABEL)
    return value == ENABLED or (value != DISABLED and wants_gates(labels, settings))


def mistakes(namespace: Namespace) -> list[ConfigError]:
    """An error for each label with a value such as `false`, which may be meant to opt out and does not."""
    errors = []
    for label in (GATE_LABEL, SAFE_TERMINATION_LABEL):
        value = namespace.metadata.labels.get(label, ENABLED)
        if value not in (ENABLED, DISABLED):
            wrong = f"The namespace {namespace.name} has the label {label}={value}, which has no effect"
            errors.append(ConfigError(wrong, f"To opt out, set it to {DISABLED}"))
    return errors
