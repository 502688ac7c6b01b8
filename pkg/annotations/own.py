"""The annotations that upstream does not have."""

import re
from typing import Any

from pkg.annotations import syntax as s
from pkg.annotations.declaration import Annotation, Family, Merge, Reader
from pkg.k8s.gateway import ROUTES
from pkg.k8s.meta import Object
from pkg.model.guests import parse_invitation
from pkg.model.problems import Problems

FAMILY = Family("lbc/")
_LAST_PRIORITY = 50000


def _priorities(text: str) -> range:
    first, last = map(s.integer(1, _LAST_PRIORITY).parse, text.partition("-")[::2])
    if first > last:
        raise ValueError("it ends before it starts")
    return range(first, last + 1)


def _principal(text: str) -> str:
    if with_path := re.fullmatch(r"(arn:aws[-a-z]*+:iam::[0-9]{12}):(role|user)/[^/]*+/.*", text):
        raise ValueError(f"AWS takes no {with_path[2]} whose ARN has a path, so name {with_path[1]}:root or another")
    return _PRINCIPAL.parse(text)


def _acceptance(text: str) -> bool:
    return text == "required" or s.BOOLEAN.parse(text)


_a = FAMILY.declare
_ARN = "arn:aws[-a-z]*+:elasticloadbalancing:[-a-z0-9]++:[0-9]{12}:loadbalancer/%s/[-A-Za-z0-9]{1,32}/[0-9A-Za-z]++"
_ALB_ARN = s.matching("the ARN of an ALB", _ARN % "app")
_BALANCER_ARN = s.matching("the ARN of an ALB or NLB", _ARN % "(app|net)")
_GROUP_NAME = s.matching("up to 50 lower-case letters, digits and inner `-`", "([a-z0-9][-a-z0-9]{0,48})?[a-z0-9]")
_PRINCIPAL = s.matching("", r"\*|arn:aws[-a-z]*+:iam::[0-9]{12}:(root|(role|user)/[!-.0-~]{1,64})")
_TRUSTED = s.matching("", r"\*|[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")
_CLUSTERS = s.list_of("", str)
_INVITATION = s.plain(
    "clusters, each as `NAME` or `NAME=PERCENT`, separated by commas",
    lambda text: parse_invitation(_CLUSTERS.parse(text)),
)
_DNS_NAME = s.matching("a DNS name, which may start with `*.`", r"(?=.{1,255}$)(\*\.)?([-a-z0-9]++\.)++[a-z]++")

# fmt: off
RETAIN = _a("retain", s.BOOLEAN,
            "On an Ingress, Service or Gateway: deleting it deletes nothing in AWS. "
            "A new object with the same name takes over what it leaves.", "false")
REPLACE = _a("replace-load-balancer", s.SCHEME,
             "On the same: the load balancer may be replaced by one of this scheme. The address changes.")
ACCEPT_TAKEOVER = _a("accept-takeover", s.BOOLEAN,
                     "On the same, or a binding: what another controller deployed may be changed to what lbc builds.",
                     "false")
KEEP_OLD_RULES = _a("keep-old-rules-for", s.DURATION,
                    "On an object that moves: how long its old address serves on. Without it: `--keep-old-rules-for`.")
KEEP_OLD_TARGETS = _a("hold-old-targets", s.BOOLEAN,
                      "On a Service or binding: after a change of selector, old pods stay until a new one is healthy.",
                      "true")
TERMINATION_SLEEP = _a("termination-sleep", s.DURATION,
                       "On a pod: its `preStop` sleep under safe termination. `0` switches it off.")
PAUSED = _a("paused", s.BOOLEAN,
            "On an Ingress, Service, Gateway, route or GlobalAccelerator: its edits, drift and deletion wait.", "false")
RESYNC = _a("resync", s.TEXT,
            "On an Ingress, Service, Gateway, GlobalAccelerator or binding: a new value has its part of AWS read "
            "afresh and repaired.")
TRUST = _a("trust", s.list_of("namespaces, or `*`", _TRUSTED.parse, repeats_count=False),
           "On an object, its Namespace or its class: these may take its hosts, settings and resources.", "")
ADOPT = _a("adopt", _BALANCER_ARN,
           "On an Ingress or Service: wait for `lbc adopt`'s tags on this load balancer, and create no other.")
LOAD_BALANCER = _a("load-balancer", _ALB_ARN, "On an IngressClass: its rules go on this ALB, which is somebody else's.")
RULE_PRIORITIES = _a("rule-priorities", s.plain("a range within 1-50000, such as `100-199`", _priorities),
                     "With it: the priorities that they may have.")
MERGE_RULES = _a("merge-rules", s.BOOLEAN,
                 "On an Ingress: its rules that do the same are merged, so that more fit on the ALB.", "false")
GUEST_CLUSTERS = _a("guest-clusters", _INVITATION,
                    "On an Ingress or its class: these clusters may put rules on its ALB, and get that share of "
                    "each route that they have too.", merge=Merge.AGREE)
GROUP = _a("group", _GROUP_NAME, "On a Service: those of one namespace that name the same group share an NLB.")
ENDPOINT_SERVICE = _a("endpoint-service", s.BOOLEAN, "On a Service: publish its NLB by PrivateLink.", "false")
PRINCIPALS = _a("endpoint-service-principals", s.list_of("`*` or IAM ARNs", _principal, repeats_count=False),
                "With it: who may connect from other accounts. AWS takes no ARN that has a path.", "")
ACCEPTANCE = _a("endpoint-service-acceptance", s.plain("`true` or `false`", _acceptance),
                "With it: whether each connection must be accepted.", "true")
PRIVATE_DNS_NAME = _a("endpoint-service-private-dns-name", _DNS_NAME, "With it: the name by which consumers reach it.")
MEMBER_OF = _a("member-of", s.TEXT, "Written by the controller, on a Service: the shared NLBs that it has a part in.")
STATUS = _a("status", s.TEXT, "Written by the controller: what it has judged, and how that ended.")
STACK = _a("stack", s.TEXT, "Written by the controller, on a binding whose owner's name is too long for a label.")
OWN_TARGETS = _a("own-targets", s.TEXT,
                 "Written by the controller, on a new binding: its targets, until one of them is healthy.")
INHERITED = _a("inherited", s.TEXT, "Written by the controller, on a binding: what the takeover guard holds.")
RELEASED = _a("released", s.TEXT,
              "Written by the controller, on a binding that it deletes: its targets go although a rule leads to them.")
# fmt: on


_OWNERS = "Ingress", "Service", "Gateway", "GlobalAccelerator"
_KINDS: dict[Annotation[Any], tuple[str, ...]] = {
    PAUSED: (*_OWNERS, *ROUTES),
    ADOPT: ("Ingress", "Service"),
    MERGE_RULES: ("Ingress",),
    GUEST_CLUSTERS: ("Ingress", "IngressClass", "IngressClassParams"),
    **dict.fromkeys((LOAD_BALANCER, RULE_PRIORITIES), ("IngressClass",)),
    **dict.fromkeys((GROUP, ENDPOINT_SERVICE, PRINCIPALS, ACCEPTANCE, PRIVATE_DNS_NAME), ("Service",)),
}


def check(obj: Object, problems: Problems) -> None:
    """For all of an object's own annotations, since some are read only later, or elsewhere."""
    FAMILY.check_keys(obj, problems)
    reader = Reader(obj, problems)
    for annotation in FAMILY:
        if _is_read_on(obj, annotation):
            reader.get(annotation)
    warn_of_misplaced(obj, problems)


def warn_of_misplaced(obj: Object, problems: Problems, user: Object | None = None) -> None:
    """Warns of each annotation that is read only on other kinds. `user` is told, if `obj` is its class or backend."""
    reader = Reader(user or obj, problems, [obj])
    for annotation, kinds in _KINDS.items():
        # Charts often give an Ingress and its Service the same annotations.
        is_copy = user is not None and annotation.key() in user.metadata.annotations
        if not (_is_read_on(obj, annotation) or is_copy):
            reader.warn_if_set(f"it is read only on the kind {' or '.join(kinds)}", annotation)


def _is_read_on(obj: Object, annotation: Annotation[Any]) -> bool:
    return annotation not in _KINDS or obj.KIND in _KINDS[annotation]
