"""One migration from ingress-nginx.

installations, annotations   what the Ingresses and the ConfigMap say
merging, locations, routes   what nginx does with that, host by host
translation, fences          the rules by which an ALB does the same
packing, parts, ingresses    the groups and the Ingresses that have those rules
model, proof                 the requests that are answered otherwise, by what is written
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from pkg.building.limits import MOST_RULES
from pkg.deploy.quotas import Quota
from pkg.ingress.build import build_group
from pkg.ingress.classification import classify
from pkg.k8s.ingress import INGRESS, INGRESS_CLASS
from pkg.k8s.meta import Json, Ref
from pkg.model.problems import Problem
from pkg.model.settings import Settings
from pkg.model.stack import Stack
from pkg.tools.manifests.reading import Manifests, manifests_of, value_at
from pkg.tools.manifests.workloads import WORKLOADS
from pkg.tools.migrate.world import World
from pkg.tools.nginx.annotations import Options
from pkg.tools.nginx.backends import Services
from pkg.tools.nginx.fences import set_fences, wider_hosts
from pkg.tools.nginx.ingresses import ORIGIN_LABEL, IngressWriter
from pkg.tools.nginx.installations import Installation, installations_in
from pkg.tools.nginx.merging import options_in_order, servers_of
from pkg.tools.nginx.notes import Effect, Note
from pkg.tools.nginx.packing import Group, Room, pack
from pkg.tools.nginx.proof import HostProof
from pkg.tools.nginx.route_tests import route_tests
from pkg.tools.nginx.routes import routes_of
from pkg.tools.nginx.servers import size_problems
from pkg.tools.nginx.translation import Site, translate
from pkg.tools.plan.backends import Backends
from pkg.tools.plan.impact import Impact
from pkg.tools.plan.quotas import Demand, Stated, demands


@dataclass
class Outcome:
    """What becomes of one Ingress."""

    options: Options
    successors: list[str] = field(default_factory=list)
    impacts: list[Impact] = field(default_factory=list)

    @property
    def verdict(self) -> str:
        effects = {note.effect for note in self.options.notes}
        if Effect.BLOCKED in effects:
            return "blocked"
        return "differs" if self.impacts or Effect.DIFFERS in effects else "exact"


class Choice(NamedTuple):
    """The Ingresses that the user asks for. By default they are all."""

    namespaces: Sequence[str] = ()
    only: str = ""  # the key of one

    def has(self, ref: Ref) -> bool:
        return self.only in ("", ref.key) and (not self.namespaces or ref.namespace in self.namespaces)


class Packed(NamedTuple):
    group: Group
    stack: Stack
    overruns: list[Demand]


class NginxMigration:
    def __init__(self, manifests: Manifests, settings: Settings, choice: Choice, quotas: Stated) -> None:
        """The hosts of the chosen Ingresses are migrated, each with all its Ingresses, since it has one address."""
        self._manifests = manifests
        self._settings = settings
        self._quotas = quotas
        self.room = Room.of(quotas)
        self._services = Services(manifests)
        self.installations: list[Installation] = []
        self.problems: list[Problem] = []  # one that blocks leaves nothing to write
        self.outcomes: dict[Ref, Outcome] = {}
        self.groups: list[Packed] = []
        self.objects: list[Json] = []
        self.tests: list[Json] = []
        installations = installations_in(manifests)
        sites = [site for nginx in installations for site in self._sites(nginx, choice)]
        self.problems += [*self._left_out(choice), *self._class_problems(installations)]
        if not any(problem.blocking for problem in self.problems):
            self._prove(self._write(pack(sites, self.room)))

    @property
    def class_notes(self) -> list[Note]:
        return [note for installation in self.installations for note in installation.config.notes]

    def _sites(self, installation: Installation, choice: Choice) -> list[Site]:
        if not any(choice.has(ingress.ref) for ingress in installation.ingresses):
            return []
        self.installations.append(installation)
        self.problems += [*installation.problems, *size_problems(installation)]
        if any(problem.blocking for problem in self.problems):
            return []
        every = options_in_order(installation)
        servers = servers_of(installation, every)
        hosts = {server.host for server in servers}
        sites = []
        for server in servers:
            wider = hosts.intersection(wider_hosts(server.host))
            sites.append(translate(server, routes_of(server, self._services), self._services, wider))
        set_fences(sites)
        sites = [site for site in sites if any(map(choice.has, site.server.ingresses))]
        for site in (site for site in sites if len(site.rules) > MOST_RULES):
            wrong = f"the host {site.server.host or '*'} needs {len(site.rules)} rules, and the limit is {MOST_RULES}"
            self.problems.append(
                Problem(site.server.owner.ingress.ref, "spec.rules", wrong, "Move its lists to a web ACL")
            )
        moving = {ref for site in sites for ref in site.server.ingresses}
        for options in sorted(every, key=lambda options: options.ingress.key):
            if options.ingress.ref in moving or choice.has(options.ingress.ref):
                self.outcomes[options.ingress.ref] = Outcome(options)
        return sites

    def _others(self) -> Iterator[Ref]:
        """Yields the input's Ingresses, but for those that an earlier run has written."""
        for manifest in self._manifests.of(INGRESS):
            if not value_at(manifest.body, "metadata", "labels", ORIGIN_LABEL):
                yield manifest.ref

    def _left_out(self, choice: Choice) -> Iterator[Problem]:
        its = {ingress.ref for installation in self.installations for ingress in installation.ingresses}
        for ref in self._others():
            if choice.has(ref) and ref not in its:
                yield Problem(ref, "spec", "it is not ingress-nginx's, so it is left out", "Keep it as it is", False)

    def _class_problems(self, installations: Sequence[Installation]) -> Iterator[Problem]:
        """nginx would serve new Ingresses of its own class too, and without their guards."""
        name = self._settings.ingress_class
        classes = {nginx.class_name for nginx in installations}
        classes |= {ingress.spec.ingress_class_name or "" for nginx in installations for ingress in nginx.ingresses}
        if name and name in classes:
            wrong = "it is nginx's class, and this flag names that of the new Ingresses"
            yield Problem(Ref(INGRESS_CLASS.name, name), "--ingress-class", wrong, "Name this controller's class")

    def _write(self, groups: list[Group]) -> list[tuple[Group, str]]:
        """Returns each group with the key of one of its new Ingresses."""
        writer = IngressWriter(self._settings, self._services, (ref.key for ref in self._others()))
        members = []
        for group in groups:
            for part, ingress in writer.ingresses_of(group):
                self.objects.append(ingress)
                self.outcomes[part.kind.source].successors.append(ingress["metadata"]["name"])
            members.append((group, "{namespace}/{name}".format_map(self.objects[-1]["metadata"])))
        return members

    def _prove(self, members: list[tuple[Group, str]]) -> None:
        """The objects are read back as a file would be, and built as the controller would build them."""
        written = manifests_of("the new objects", json.dumps(self.objects).encode())
        self.problems += [finding.problem for finding in written.findings if self.objects]
        kept = {ref: its for ref, its in self._manifests.objects.items() if its.kind not in (INGRESS, *WORKLOADS)}
        world = World(self._settings, Manifests(kept | written.objects))
        backends = Backends(world.caches, [], complete=False)
        for group, key in members:
            if stack := self._build(world, key):
                # The stack has a made-up certificate for each host, so packing alone counts those.
                needs = (
                    its for its in demands(Stack(stack.id), stack, self._quotas) if its.quota is not Quota.CERTIFICATES
                )
                self.groups.append(Packed(group, stack, [demand for demand in needs if demand.overruns]))
                for site in group.sites:
                    entrance = site.server.installation.entrance
                    self._judge(HostProof(site.server, site.routes, entrance, stack, backends), stack)

    def _build(self, world: World, key: str) -> Stack | None:
        ingress = world.caches[INGRESS].get(key)
        if ingress is None:
            return None  # it was refused, and that is among the problems
        membership = classify(ingress, world.context.view, self._settings)
        if membership.stack is None or membership.outside or (membership.params and membership.params.spec.group):
            wrong = "its class is not this controller's, or does not leave the choice of a group to it"
            remedy = "Name another with --ingress-class"
            self.problems.append(membership.fault or Problem(ingress.ref, "spec.ingressClassName", wrong, remedy))
            return None
        build = build_group(membership.stack, world.context)
        errors = [problem for problem in build.problems if problem.blocking]
        self.problems += errors
        return None if errors else build.stack

    def _judge(self, proof: HostProof, stack: Stack) -> None:
        for ref, impact in proof.differences():
            self.outcomes[ref].impacts.append(impact)
            if impact.exposure:
                wrong = f"{impact.subject} would reach a backend, though {impact.exposure}"
                remedy = "Remove what overrides the new Ingresses in their class or Services, or else report this"
                self.problems.append(Problem(ref, "spec", wrong, remedy))
        self.tests += route_tests(proof, stack.id.name)
