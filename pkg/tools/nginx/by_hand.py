"""`lbc plan --from`, for Ingresses that change from ingress-nginx's class to ours: nginx's model is the "before"."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence

from pkg.annotations import alb
from pkg.k8s.ingress import INGRESS, Ingress
from pkg.k8s.meta import Json, Ref
from pkg.model.problems import Problem
from pkg.model.routing import hosts_of_rules
from pkg.model.settings import Settings
from pkg.model.stack import Stack
from pkg.model.traffic import TrafficModel
from pkg.tools.manifests.reading import Manifests
from pkg.tools.nginx.backends import Services
from pkg.tools.nginx.entrance import Entrance
from pkg.tools.nginx.installations import Installation, has_nginx_keys, installations_in
from pkg.tools.nginx.merging import options_in_order, servers_of
from pkg.tools.nginx.notes import Effect
from pkg.tools.nginx.proof import HostProof
from pkg.tools.nginx.routes import routes_of
from pkg.tools.nginx.servers import Server, size_problems
from pkg.tools.plan.assumed_classes import seems_ours
from pkg.tools.plan.naming import stack_label
from pkg.tools.plan.requests import rows_of
from pkg.tools.plan.run import Results


def with_moves_from_nginx(results: Results, old: Manifests) -> Results:
    """Adds what changes for each host of such an Ingress. A host has one address, so all its paths count."""
    built = {
        ref: result.build.stack
        for result in results.stacks.values()
        if result.build and result.build.stack
        for ref in result.build.standings
        if ref.kind == INGRESS.name
    }
    rows: dict[tuple[str, str], list[Json]] = {}
    problems: list[Problem] = []
    for installation in installations_in(old) if built else ():
        settings = results.pipeline.settings
        installation.ingresses = [its for its in installation.ingresses if _was_surely_nginxs(its, settings)]
        refs = [ingress.ref for ingress in installation.ingresses]
        if not any(ref in built or ref not in results.manifests.objects for ref in refs):
            continue
        errors = [*(its for its in installation.problems if its.blocking), *size_problems(installation)]
        problems += errors
        if not errors:
            problems += _compare(installation, Services(old), results, built, rows)
    findings = [*results.findings, *map(results.manifests.locate, dict.fromkeys(problems))]
    return dataclasses.replace(results, taken_over=rows, findings=findings)


def _was_surely_nginxs(ingress: Ingress, settings: Settings) -> bool:
    """Our --ingress-class may be nginx's name. One that names no class and asks nothing of nginx may be anybody's."""
    annotations = ingress.metadata.annotations
    if alb.CLASS_KEY in annotations:
        return annotations[alb.CLASS_KEY] != settings.ingress_class
    is_ours_by_default = not settings.ingress_class or seems_ours("", annotations)
    return bool(ingress.spec.ingress_class_name) or (has_nginx_keys(ingress) and not is_ours_by_default)


def _compare(
    installation: Installation,
    services: Services,
    results: Results,
    built: Mapping[Ref, Stack],
    rows: dict[tuple[str, str], list[Json]],
) -> Iterator[Problem]:
    """Fills in `rows`, and yields a warning for each setting that is lost and shows in no request."""
    assert results.backends
    by_host: dict[str, list[Stack]] = {}
    for stack in results.wanted():
        for host in hosts_of_rules(rule for listener in stack.listeners() for rule in listener.rules):
            by_host.setdefault(host, []).append(stack)
    for server in servers_of(installation, options_in_order(installation)):
        stacks = [built[ref] for ref in sorted(server.ingresses) if ref in built]
        if any(ref not in results.manifests.objects for ref in server.ingresses):  # it may have a new name
            stacks += by_host.get(server.host, [])
        for stack in {stack.id: stack for stack in stacks}.values():
            entrance = installation.entrance if installation.entrance.is_known else _entrance_of(stack)
            proof = HostProof(server, routes_of(server, services), entrance, stack, results.backends[1])
            label = stack_label(stack.id)
            rows[label, server.host or "*"] = rows_of(label, [its.impact for its in proof.differences()])
        yield from _lost_settings(server) if stacks else ()


def _entrance_of(stack: Stack) -> Entrance:
    """Where nginx's own Service is not known, the scheme and the sources are taken to stay."""
    model = TrafficModel(stack)
    if model.balancer is None:
        return Entrance("")
    sources: Sequence[str] = sorted({source for port in model.listeners for source in model.sources(port) or ()})
    has_own_groups = model.permissions is None
    return Entrance("", False, model.balancer.scheme, model.balancer.ip_address_type, tuple(sources), has_own_groups)


def _lost_settings(server: Server) -> Iterator[Problem]:
    for note in (note for options in server.members for note in options.notes):
        if note.effect in (Effect.BLOCKED, Effect.DIFFERS):
            wrong = "ingress-nginx applied it, and an ALB does not read it"
            yield Problem(note.object, note.field, wrong, "`lbc migrate --from-nginx` says what to do", blocking=False)
