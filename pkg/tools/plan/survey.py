"""A first look at a change, with no AWS. It tells which stacks need no deployment, and which are too large for one.

Every stack of the old side is built through a view that records what it reads, as in the controller. Then the new side
is applied, and a stack that this does not wake has the same inputs on both sides.
"""

import dataclasses
from collections.abc import Iterator
from typing import Any

import msgspec

from pkg.building.context import AssumedFacts, Build, Context, Standing
from pkg.building.loans import add_loans
from pkg.deploy.environment import Environment
from pkg.k8s.bindings import BINDING
from pkg.k8s.core import SECRET, SERVICE
from pkg.k8s.meta import Kind, Object, Ref
from pkg.k8s.pods import POD
from pkg.model.names import name_in
from pkg.model.problems import Obstacle, Problem
from pkg.model.stack import BACKEND_GROUP, Stack, StackId, is_reference
from pkg.runtime.cache import Caches
from pkg.runtime.fence import Fence
from pkg.sandbox.account import Sandbox
from pkg.tools.manifests.reading import Manifests
from pkg.tools.manifests.workloads import WORKLOADS
from pkg.tools.plan.backends import Backends, changed_pods
from pkg.tools.plan.imagined_cluster import ImaginedCluster
from pkg.tools.plan.pipeline import PipelineFactory, StackSource
from pkg.tools.plan.quotas import Stated, demands, grown_most
from pkg.watched_kinds import watched_kinds

_USERS_BINDINGS = StackId("", "")  # stands for them among the stacks


class Survey:
    def __init__(
        self, make_pipeline: PipelineFactory, environment: Environment, sandbox: Sandbox, old: Manifests, new: Manifests
    ) -> None:
        """Nothing of the environment's cluster or of the sandbox is changed."""
        self._settings = environment.settings
        self._caches = caches = Caches(watched_kinds(self._settings))
        self._cluster = ImaginedCluster(caches, sandbox, self._settings, {})
        own = dataclasses.replace(environment, caches=caches, api=self._cluster, dry_run=True)
        self._pipeline = make_pipeline(own, Fence(environment.clock))
        self._pipeline.subscriptions.close()  # its reconcilers lend their builders, and make no pass
        self._readers: dict[str, StackId] = {}
        self._woken: set[StackId] = set()
        self._dependencies = self._pipeline.subscriptions.dependencies(
            lambda reader, _: self._woken.add(self._readers[reader])
        )
        self._name_users: dict[str, set[StackId]] = {}
        self._bound_services: set[Ref] = set()

        self._load(old)
        self._old = {stack_id: self._build(source, stack_id) for stack_id, source in self._stacks().items()}
        self._load(new)
        self._wake_for_uncached(old, new)
        self._same = self._old.keys() - self._woken
        self._new = {
            stack_id: self._old[stack_id] if stack_id in self._same else self._build(source, stack_id)
            for stack_id, source in self._stacks().items()
        }

    def unchanged(self) -> dict[StackId, Build]:
        """Returns the stacks that are the same on both sides, and whose absence from the sandbox changes no other."""
        same = {stack_id: build for stack_id, build in self._new.items() if stack_id in self._same}
        apart = {stack_id: build for stack_id, build in same.items() if self._stands_apart(stack_id, build)}
        # Whether a change creates the shared backend group depends on the other stacks. One of them is enough to tell.
        sharers = [stack_id for stack_id, build in self._old.items() if _shares_backend_group(build)]
        if sharers and apart.keys() >= set(sharers) and apart.keys() != self._new.keys():
            del apart[min(sharers, key=lambda stack_id: (_size(apart[stack_id]), stack_id))]
        return apart

    def too_large(self, stated: Stated) -> tuple[set[Ref], list[Problem]]:
        """Returns the objects, on either side, of each stack that is past a ceiling, and the errors that say so."""
        objects: set[Ref] = set()
        refusals = []
        for stack_id, build in self._new.items():
            earlier = self._old.get(stack_id, Build())
            before = earlier.stack or Stack(stack_id)
            for demand in demands(before, build.stack or Stack(stack_id), stated):
                if demand.is_past_ceiling:
                    objects.update(earlier.standings, build.standings)
                    refusals.append(demand.refusal(grown_most(build, before)))
        return objects, refusals

    def _load(self, manifests: Manifests) -> None:
        kept = {ref: each for ref, each in manifests.objects.items() if each.kind not in (POD, *WORKLOADS)}
        self._cluster.load(Manifests(kept))
        for binding in self._caches[BINDING].all():
            self._bound_services.add(Ref(SERVICE.name, binding.service_key))
            self._note_name(binding.spec.target_group_arn or binding.spec.target_group_name, _USERS_BINDINGS)

    def _stacks(self) -> dict[StackId, StackSource]:
        sources = (reconciler.source for reconciler in self._pipeline.stacks)
        return {
            stack_id: source
            for source in sources
            for obj in self._caches[source.kind].all()
            for stack_id in sorted(source.stacks(StackId(source.prefix, obj.key), self._pipeline.view))
        }

    def _build(self, source: StackSource, stack_id: StackId) -> Build:
        reader = str(len(self._readers))  # one for each build, so that the reads of both sides are kept
        self._readers[reader] = stack_id
        try:
            with self._dependencies.view(reader) as view:
                context = Context(self._settings, view, AssumedFacts(), waits=False)
                build = add_loans(source.build(stack_id, context), stack_id, context)
        except Obstacle:
            return Build()  # the real pass reports it
        for name in _names_in_aws(build.stack) if build.stack else ():
            self._note_name(name, stack_id)
        return build

    def _note_name(self, name: str, user: StackId) -> None:
        self._name_users.setdefault(name_in(name), set()).add(user)

    def _wake_for_uncached(self, old: Manifests, new: Manifests) -> None:
        """Wakes the readers of each Secret that changes, and of each Service whose pods do."""
        for secret in (*old.of(SECRET), *new.of(SECRET)):
            earlier, later = old.objects.get(secret.ref), new.objects.get(secret.ref)
            if not (earlier and later and earlier.body == later.body):
                place = {key: secret.body["metadata"][key] for key in ("namespace", "name")}
                self._wake(SECRET, SECRET.decode(msgspec.json.encode({"metadata": place})))
        pods = Backends(self._caches, changed_pods(old, new), complete=False)
        for service in self._caches[SERVICE].all():
            if pods.selected_by(service):
                self._wake(SERVICE, service)

    def _wake(self, kind: Kind[Any], obj: Object) -> None:
        self._dependencies.changed(kind, None, obj, False)

    def _stands_apart(self, stack_id: StackId, build: Build) -> bool:
        """Whether the stack is in order, and nothing else reads its objects or names its resources."""
        stack = build.stack
        if stack is None or stack.others or build.only_prerequisites or stack_id.outside_balancer:
            return False
        if any(problem.blocking for problem in build.problems) or build.objects(Standing.SERVING) != build.objects():
            return False
        self._woken = {stack_id}
        for cache in self._caches:
            for obj in build.objects():
                if isinstance(obj, cache.kind.type):
                    self._wake(cache.kind, obj)
        others = self._woken.union(*(self._name_users[name_in(name)] for name in _names_in_aws(stack))) - {stack_id}
        return not others and self._bound_services.isdisjoint(build.standings)


def _names_in_aws(stack: Stack) -> Iterator[str]:
    yield from (resource.name for resource in stack.load_balancers)
    yield from (resource.name for resource in stack.target_groups)
    yield from (group for group in stack.forwarded_groups() if not is_reference(group))


def _shares_backend_group(build: Build) -> bool:
    balancers = build.stack.load_balancers if build.stack else ()
    return any(BACKEND_GROUP in balancer.security_groups for balancer in balancers)


def _size(build: Build) -> int:
    assert build.stack
    return len(build.stack.target_groups) + sum(len(listener.rules) for listener in build.stack.listeners())
