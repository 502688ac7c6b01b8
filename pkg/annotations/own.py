"""The annotations and labels that upstream does not have."""

from pkg.annotations import syntax as s
from pkg.annotations.declaration import Family

FAMILY = Family("lbc/")
SAFE_TERMINATION_LABEL = "lbc/safe-termination"
GATE_LABEL = "elbv2.k8s.aws/pod-readiness-gate-inject"
_a = FAMILY.declare

# fmt: off
RETAIN = _a("retain", s.BOOLEAN,
            "On an Ingress, Service or Gateway: deleting it deletes nothing in AWS. A namesake adopts it all.", "false")
REPLACE = _a("replace-load-balancer", s.SCHEME,
             "On the same: the load balancer may be deleted, to get one of this scheme. The address changes.")
ACCEPT_TAKEOVER = _a("accept-takeover", s.BOOLEAN,
                     "On the same: what another controller deployed may be changed to what lbc builds.", "false")
KEEP_OLD_RULES = _a("keep-old-rules-for", s.DURATION,
                    "On an Ingress that changes group: how long the old group serves it after its address has changed.",
                    "0")
HOLD_OLD_TARGETS = _a("hold-old-targets", s.BOOLEAN,
                      "On a Service or binding: after a change of selector, old pods stay until a new one is healthy.",
                      "true")
TERMINATION_SLEEP = _a("termination-sleep", s.DURATION,
                       "On a pod: its `preStop` sleep under safe termination. `0` refuses it.")
STATUS = _a("status", s.TEXT, "Written by the controller: what it has judged, and how that ended.")
STACK = _a("stack", s.TEXT, "Written by the controller, on a binding whose owner's name is too long for a label.")
# fmt: on


def gateless_termination(namespace: str, labels: dict[str, str]) -> tuple[str, str] | None:
    """What is wrong and the remedy, for a namespace that asks for safe termination and not for gates."""
    if labels.get(SAFE_TERMINATION_LABEL) != "enabled" or labels.get(GATE_LABEL) == "enabled":
        return None
    wrong = f"The namespace {namespace} has {SAFE_TERMINATION_LABEL} but no gates, so upstream's chart skips its pods"
    return wrong, f"Label it {GATE_LABEL}=enabled"
