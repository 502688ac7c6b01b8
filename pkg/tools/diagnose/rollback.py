"""`lbc doctor`'s list of what only lbc has, and of what upstream would do to each after a rollback."""

from collections.abc import Iterator
from typing import NamedTuple

from pkg.annotations import own
from pkg.building.context import Build
from pkg.k8s.gateway import ROUTES, Gateway
from pkg.model.certificate import Certificate
from pkg.model.intent import GuardType, Intent, UnaskedGuard
from pkg.model.owner import Owner
from pkg.model.routing import Redirect
from pkg.model.stack import Stack
from pkg.tools.diagnose.steps import Step, ok, warning
from pkg.tools.plan.run import Run


class Feature(NamedTuple):
    name: str
    after_rollback: str  # what upstream does


_BY_KEY = {
    annotation.key(): Feature(annotation.key(), after_rollback)
    for annotation, after_rollback in (
        (own.LOAD_BALANCER, "empties their target groups, so the old address answers 503 at once"),
        (own.GUEST_CLUSTERS, "deletes the guests' rules and shares"),
        (own.GROUP, "makes an NLB with a new address for each Service"),
        (own.ENDPOINT_SERVICE, "leaves the endpoint service, which keeps the NLB from being deleted"),
        (own.PAUSED, "applies the waiting edits at once"),
        (own.RETAIN, "deletes the load balancer with its object"),
        (own.ADOPT, "makes a load balancer of its own, unless the adopted one has its tags already"),
        (own.RESYNC, "ignores a new value"),
        (own.MERGE_RULES, "makes one rule for each host and path, which may not fit"),
    )
}
_SPLIT_RULES = Feature("rules of more than five values", "fails on such a rule, and stops its group")
_TLS_SECRETS = Feature("import of TLS Secrets", "renews no certificate")
_BY_GUARD = {
    UnaskedGuard.HTTPS_PORT: Feature("port 443 for spec.tls alone", "deletes that port"),
    UnaskedGuard.REDIRECT: Feature(
        "redirect to HTTPS for a sign-in or client certificates", "lets plain HTTP reach the backends unchecked"
    ),
    UnaskedGuard.SIGN_IN_ON_SPLIT: Feature("sign-in from the Services of a split", "leaves that sign-in out"),
}
_BACKEND_TLS = Feature("BackendTLSPolicy", "sends requests in clear, unless the target group's protocol has TLS")
_ONLY_PREFIX_LISTS = Feature("limit by securityGroupPrefixes alone", "admits everybody, unless sourceRanges is given")


def beyond_upstream(run: Run) -> Iterator[Step]:
    """Call `takeovers` first, which builds every stack."""
    users: dict[Feature, set[str]] = {}
    for feature, user in _uses(run):
        users.setdefault(feature, set()).add(str(user))
    for feature, objects in sorted(users.items()):
        text = f"Upstream has no {feature.name}, in use on {', '.join(sorted(objects))}"
        text += f". After a rollback it {feature.after_rollback}"
        yield warning(text, "Read docs/tasks/switching.md before a rollback")
    if not users:
        yield ok("No object uses anything that upstream lacks")


def _uses(run: Run) -> Iterator[tuple[Feature, Owner]]:
    for obj in (obj for cache in run.pipeline.caches for obj in cache.all()):
        for key in _BY_KEY.keys() & obj.metadata.annotations.keys():
            if obj.metadata.annotations[key] != "false":
                yield _BY_KEY[key], obj.ref
    for stack_id, result in run.stacks.items():
        if result.build and stack_id.outside_balancer:
            yield from ((_BY_KEY[own.LOAD_BALANCER.key()], owner) for owner in result.build.standings)
        if result.build and result.build.stack:
            yield from _uses_in(result.build, result.build.stack)


def _uses_in(build: Build, stack: Stack) -> Iterator[tuple[Feature, Owner]]:
    rules = (rule for listener in stack.listeners() for rule in listener.rules)
    yield from ((_SPLIT_RULES, rule.owner) for rule in rules if rule.is_split)
    yield from ((_TLS_SECRETS, certificate.owner) for certificate in stack.of(Certificate) if certificate.secret)
    redirects = {
        (listener.port, rule.identity)
        for listener in stack.listeners()
        for rule in (listener.rules if listener.protocol == "HTTP" else ())
        if isinstance(rule.actions[-1], Redirect) and rule.actions[-1].protocol == "HTTPS"
    }
    for owner, intent in build.intents.items():
        yield from ((_BY_GUARD[guard], owner) for guard in intent.unasked_guards)
        if owner.kind in ROUTES:
            yield from ((feature, owner) for feature in _of_route(intent, redirects))
        elif owner.kind == Gateway.KIND and _admits_only_prefix_lists(stack):
            yield _ONLY_PREFIX_LISTS, owner


def _of_route(intent: Intent, redirects: set[tuple[int, str]]) -> Iterator[Feature]:
    """`redirects` has the port and identity of each rule that leads from HTTP to HTTPS."""
    for guard in intent.guards:
        guarded = ((port, identity) for port in guard.ports or () for identity in guard.rules or ())
        if guard.type is GuardType.BACKEND_TLS:
            yield _BACKEND_TLS
        elif guard.type is GuardType.SIGN_IN and not redirects.isdisjoint(guarded):
            yield _BY_GUARD[UnaskedGuard.REDIRECT]


def _admits_only_prefix_lists(stack: Stack) -> bool:
    sources = [permission.source for group in stack.security_groups for permission in group.permissions]
    return bool(sources) and all(source.startswith("pl-") for source in sources)
