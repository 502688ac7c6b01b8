"""One migration: from Ingresses to objects, and to the list of all that differs."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field

from pkg.annotations import alb, own
from pkg.annotations.declaration import Reader
from pkg.gateway.build import build_gateway
from pkg.gateway.flavours import ALB
from pkg.ingress.build import build_group
from pkg.ingress.classification import classify
from pkg.k8s.gateway import GATEWAY
from pkg.k8s.gateway_settings import GROUP_CONFIGURATION
from pkg.k8s.ingress import INGRESS, Ingress
from pkg.k8s.meta import Json, Ref
from pkg.model.names import name_in
from pkg.model.problems import Problem, Problems
from pkg.model.settings import Settings
from pkg.model.stack import Stack, StackId, is_reference
from pkg.tools.manifests.reading import Manifests, manifests_of
from pkg.tools.migrate.balancer import balancer_settings, gateway_object, name_listeners
from pkg.tools.migrate.groups import group_configurations
from pkg.tools.migrate.objects import CLASS_NAME, ORIGIN_TAG, name_for, new_object
from pkg.tools.migrate.proof import Proof
from pkg.tools.migrate.routes import Routes
from pkg.tools.migrate.verdicts import held_for_gateway, quota_demands, unguarded_in_ingresses
from pkg.tools.migrate.world import World
from pkg.tools.plan.naming import stack_label
from pkg.tools.plan.quotas import QUOTA, Stated

# Annotations that only record what a tool has done.
RECORDS = "kubectl.kubernetes.io/", "meta.helm.sh/", alb.CLASS_KEY, own.STATUS.key(), own.ACCEPT_TAKEOVER.key()


@dataclass
class Migrated:
    """One Ingress or group."""

    label: str
    stack: Stack
    gateway: Ref
    routes: Routes
    objects: list[Json]
    requests: list[Json] = field(default_factory=list)
    settings: list[Json] = field(default_factory=list)
    others: list[Problem] = field(default_factory=list)  # differences that are in no request and no setting

    @property
    def differences(self) -> int:
        return len(self.requests) + len(self.settings) + len(self.others)


class Migration:
    def __init__(
        self, manifests: Manifests, settings: Settings, *, dry_run: bool, quotas: Stated, only: str = ""
    ) -> None:
        """With `only`, the key of an Ingress, just that one is migrated, with the rest of its group."""
        self._world = world = World(settings, manifests)
        self._dry_run = dry_run
        self._only = only
        self._quotas = quotas
        self.problems: list[Problem] = []  # one that blocks leaves nothing to write
        self.stacks = [
            migrated for stack_id, members in self._members().items() for migrated in self._translate(stack_id, members)
        ]
        uses = [use for migrated in self.stacks for use in migrated.routes.groups]
        configurations = list(group_configurations(world, uses))
        self._check_for_rivals(configurations)
        gateway_class = new_object("GatewayClass", "", CLASS_NAME, {"controllerName": ALB.controller})
        self.objects = [gateway_class, *(obj for migrated in self.stacks for obj in migrated.objects), *configurations]
        self._prove()
        self.problems = list(dict.fromkeys([*self._notes_on_inputs(), *self.problems]))

    def _members(self) -> dict[StackId, list[Ingress]]:
        world = self._world
        members: dict[StackId, list[Ingress]] = {}
        for ingress in sorted(world.caches[INGRESS].all(), key=_place_in_group):
            membership = classify(ingress, world.context.view, world.settings)
            if membership.stack and not membership.outside:
                members.setdefault(membership.stack, []).append(ingress)
            elif self._only in ("", ingress.key):
                why = "a Gateway cannot use somebody else's ALB" if membership.outside else "it is another controller's"
                left_out = Problem(ingress.ref, "spec", f"{why}, so it is left out", "Keep it as it is", False)
                self.problems.append(membership.fault or left_out)
        return {
            key: ingresses
            for key, ingresses in sorted(members.items())
            if self._only in ("", *(member.key for member in ingresses))
        }

    def _notes_on_inputs(self) -> Iterator[Problem]:
        ingresses = {owner for migrated in self.stacks for owner in migrated.routes.owners.values()}
        for note in self._world.notes:
            users = self._world.caches[INGRESS].find("service", note.object.key)
            if not users or any(user.ref in ingresses for user in users):
                yield note

    def _translate(self, stack_id: StackId, members: list[Ingress]) -> Iterator[Migrated]:
        build, first = build_group(stack_id, self._world.context), members[0]
        self.problems += [problem for problem in build.problems if problem.field != QUOTA]
        if not build.stack or not build.stack.balancer() or any(problem.blocking for problem in build.problems):
            return
        if "/" in stack_id.name:
            names = [name_for(first.namespace, first.name, suffix) for suffix in ("gateway", "lb-config")]
            origin = f"ingress/{first.key}"
        else:
            names = [name_for("", stack_id.name, suffix) for suffix in ("grp-gw", "grp-lb")]
            origin = f"ingress-group/{stack_id.name}"
        ref = Ref(GATEWAY.name, f"{first.namespace}/{names[0]}")
        routes = Routes(self._world, build.stack, ref, first.ref)
        spec = balancer_settings(build.stack, self._world.settings, self._world.mentions(members))
        spec["tags"] = spec.get("tags", {}) | {ORIGIN_TAG: origin}
        configuration = new_object("LoadBalancerConfiguration", first.namespace, names[1], spec)
        gateway = gateway_object(ref, build.stack, configuration, routes.routes, dry_run=self._dry_run)
        for route in routes.routes:
            name_listeners(route, gateway)
        migrated = Migrated(stack_label(stack_id), build.stack, ref, routes, [gateway, configuration, *routes.objects])
        unguarded = unguarded_in_ingresses(build, build.stack, self._world.context)
        migrated.others = list(dict.fromkeys([*routes.dropped, *unguarded, *_outside_groups(build.stack, first)]))
        self.problems += routes.notes
        for problem in (problem for member in members for problem in _other_annotations(member)):
            (migrated.others if problem.blocking else self.problems).append(problem)
        yield migrated

    def _check_for_rivals(self, configurations: list[Json]) -> None:
        """Warns of an existing TargetGroupConfiguration for a Service that gets a new one."""
        for configuration in configurations:
            namespace, service = (
                configuration["metadata"]["namespace"],
                configuration["spec"]["targetReference"]["name"],
            )
            for rival in self._world.caches[GROUP_CONFIGURATION].find("target", f"Service {namespace}/{service}"):
                if rival.name != configuration["metadata"]["name"]:
                    wrong = f"it is for the Service {service} too, which can have only one"
                    self.problems.append(Problem(rival.ref, "spec", wrong, "Merge it with the new one", False))

    def _prove(self) -> None:
        """Builds the new Gateways, and records how each differs from its Ingresses.

        The objects are read back as a file would be, so what is proved is what is written.
        """
        written = manifests_of("the new objects", json.dumps(self.objects).encode())
        self.problems += [finding.problem for finding in written.findings]
        self._world.add(written)
        proof = Proof(self._world)
        for migrated in self.stacks:
            gateway = self._world.caches[GATEWAY].get(migrated.gateway.key)
            if gateway is None:
                continue
            build = build_gateway(gateway, ALB, self._world.context)
            stack = build.stack or build.draft or Stack(migrated.stack.id)
            migrated.others += [problem for problem in build.problems if problem.blocking]
            migrated.others += held_for_gateway(build, stack, self._world.context)
            for demand in quota_demands(migrated.stack, stack, self._quotas):
                (migrated.others if demand.overruns else self.problems).append(demand.warning(gateway.ref, stack))
            migrated.requests = proof.differing_requests(migrated.stack, stack)
            migrated.settings = list(proof.differing_settings(migrated.stack, stack, migrated.routes.owners))


def _place_in_group(ingress: Ingress) -> tuple[int, str]:
    return Reader(ingress, Problems()).value(alb.GROUP_ORDER), ingress.key


def _outside_groups(stack: Stack, first: Ingress) -> Iterator[Problem]:
    for group in sorted(group for group in stack.forwarded_groups() if not is_reference(group)):
        wrong = f"the target group {name_in(group)} can be behind only one load balancer at a time"
        yield Problem(first.ref, "spec", wrong, "Give the Gateway a group of its own")


def _other_annotations(ingress: Ingress) -> Iterator[Problem]:
    """Yields a problem for each annotation that is not carried over.

    Ours are differences, and other tools' are warnings.
    """
    for key in sorted(ingress.metadata.annotations):
        if not key.startswith((alb.FAMILY.prefix, *RECORDS)):
            is_ours = key.startswith(own.FAMILY.prefix)
            yield Problem(ingress.ref, f"annotation {key}", "it is not carried over", "Add it if it is needed", is_ours)
