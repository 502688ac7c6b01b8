"""A new kind of resource needs no change to the loop. This one is an alarm on a target group.

The sandbox has no such service, so its alarms are kept in a dict.
"""

from functools import partial

import pytest
from msgspec.structs import replace

from pkg.aws.inventory import Inventory
from pkg.building.context import AssumedFacts, Build, Standing
from pkg.deploy.change import Change, Description, Stage, Verb, differing
from pkg.deploy.execute.executor import Clients, Executor, Recorder
from pkg.deploy.history import History
from pkg.deploy.kind import ResourceKind, StackType
from pkg.deploy.loop import Deployer, DeployRequest
from pkg.deploy.observe.lag import Handover, Trigger
from pkg.deploy.observe.observer import Observer
from pkg.deploy.plan.decision import PlanOptions
from pkg.deploy.resources.target_group import TargetGroups
from pkg.deploy.state_store import StateStore
from pkg.model.routing import Value
from pkg.model.selection import NO_SELECTION
from pkg.model.stack import Stack, reference
from pkg.model.state import StateKey
from tests.harness.simulation import Simulation
from tests.pkg.deploy.values import STACK, A, build, ingress

ALARMS_SINCE = StateKey("alarmsSince", dict[str, float], {})
DESCRIPTION = Description("alarm", essentials=("threshold",))


class Alarm(Value, frozen=True):
    id: str
    name: str
    threshold: int
    group: str = ""  # the target group's ARN, once the alarm exists
    tags: dict[str, str] = {}
    arn: str = ""


class Alarms(ResourceKind):
    type = Alarm

    def __init__(self, in_aws):
        self._in_aws = in_aws

    def survey(self, aws, vpc_id):
        return list(self._in_aws.values())

    def read(self, aws, vpc_id, stack_id, known):
        return self.survey(aws, vpc_id)

    def serves_traffic(self, live):
        return bool(live.of(Alarm))

    def counterparts(self, wanted, observed):
        return {reference(alarm.id): alarm.arn for alarm in observed.live.of(Alarm)}

    def compare(self, comparison):
        live = {alarm.arn: alarm for alarm in comparison.live.of(Alarm)}
        change = partial(Change, DESCRIPTION, owners=comparison.default_owners)
        for alarm in comparison.wanted.of(Alarm):
            group = comparison.wanted.target_groups[0].arn
            alarm = replace(alarm, group=group, tags=comparison.tags({}, alarm.id, {}))
            put = partial(self._put, alarm)
            if alarm.arn not in live:
                yield change(Verb.CREATE, alarm, alarm.name, put, follows=[(Stage.EXISTS, group)])
            elif fields := differing(live.pop(alarm.arn), alarm, ["threshold"]):
                yield change(Verb.UPDATE, alarm, alarm.name, put, fields=fields)
        for alarm in live.values():
            delete = partial(self._delete, alarm)
            yield change(Verb.DELETE, alarm, alarm.name, delete, provides=[(Stage.RELEASED, alarm.group)])

    def remember(self, comparison, changes, state):
        earlier, now = ALARMS_SINCE.get(comparison.observed.state), comparison.observed.now
        return ALARMS_SINCE.set(state, {alarm.id: earlier.get(alarm.id, now) for alarm in comparison.final.of(Alarm)})

    def status(self, live):
        return {"alarms": [alarm.name for alarm in live.of(Alarm)]}

    def _put(self, alarm, session):
        made = replace(alarm, arn=f"arn:alarm:{alarm.name}", group=session.arn(alarm.group))
        self._in_aws[made.arn] = made
        session.created(alarm.arn, made)

    def _delete(self, alarm, session):
        with session.deleting(alarm.arn):
            del self._in_aws[alarm.arn]


class Scene:
    """Wires the deployer as the pipeline does, and stands where a reconciler would. Each pass has a new leader."""

    def __init__(self):
        self.world = Simulation()
        self.alarms = {}
        self.changes = []

    def add_finalizer(self, finalizer):
        return

    def leave_record(self, objects):
        return

    def report_change(self, change):
        self.changes.append(f"{change.verb} {change.noun}")

    def states(self):
        return StateStore(self.world.pipeline.writer, "kube-system", "demo")

    def deploy(self, threshold, *, dry_run=False, has_our_status=True, alarms_first=True, **metadata):
        """With no threshold, the Ingress leaves."""
        built = Build(Stack(STACK)).set_standing(ingress(A), Standing.LEAVING)
        if threshold:
            group = replace(build({"/": (A, "web")}).stack.target_groups[0], binding=None)
            alarm = Alarm("Alarm", "busy", threshold)
            built = Build(Stack(STACK, target_groups=(group,), others=(alarm,)))
            built.set_standing(ingress(A, **metadata), Standing.SERVING)
        kinds = [Alarms(self.alarms), TargetGroups()]
        deployer = self._deployer(kinds if alarms_first else kinds[::-1], dry_run)
        view, trigger = self.world.pipeline.view, Trigger(Handover())
        self.changes = []
        with self.world._running():
            return deployer.deploy(
                DeployRequest(
                    STACK, view, trigger, lambda context: built, lambda build: None, self, has_our_status, History()
                )
            )

    def _deployer(self, kinds, dry_run):
        settings, clock, parts, states = self.world.settings, self.world.clock, self.world.pipeline, self.states()
        stack_type = StackType(kinds, Inventory(parts.aws, settings, clock, kinds))
        observer = Observer(
            settings, parts.aws, AssumedFacts(), parts.targets, states, parts.caches, lambda _: NO_SELECTION, clock
        )
        clients = Clients(parts.aws, parts.writer, states, parts.targets, settings, clock)
        new_executor = partial(Recorder if dry_run else Executor, clients)
        return Deployer(lambda stack_id: stack_type, observer, new_executor, PlanOptions(settings, waits=not dry_run))

    def thresholds(self):
        return [alarm.threshold for alarm in self.alarms.values()]


@pytest.fixture
def scene():
    return Scene()


each_order_of_kinds = pytest.mark.parametrize("alarms_first", [True, False])


@each_order_of_kinds
def test_it_is_created_after_what_it_needs(scene, alarms_first):
    verdict = scene.deploy(5, alarms_first=alarms_first)
    assert scene.changes == ["create target group", "create alarm"]
    assert [alarm.group for alarm in scene.alarms.values()] == [group.arn for group in verdict.live.target_groups]
    assert (verdict.statuses[A].reason, verdict.status_details) == ("Applied", {"alarms": ["busy"]})


def test_a_later_leader_finds_it_and_what_it_remembers(scene):
    scene.deploy(5)
    created_at = scene.world.clock.now()
    scene.world.clock.skip(60)
    assert scene.deploy(5).is_applied
    assert scene.changes == []
    scene.deploy(9)
    assert (scene.changes, scene.thresholds()) == (["update alarm"], [9])
    assert ALARMS_SINCE.get(scene.states().get(STACK)) == {"Alarm": created_at}


def test_a_dry_run_shows_it_and_writes_nothing(scene):
    scene.deploy(5, dry_run=True)
    assert scene.changes == ["create target group", "create alarm"]
    assert (scene.alarms, scene.world.writes(), scene.states().exists(STACK)) == ({}, [], False)


def test_the_takeover_guard_holds_a_change_to_it(scene):
    scene.deploy(5)
    scene.world.lose_state()
    verdict = scene.deploy(9, has_our_status=False)
    assert (verdict.hold.differences, scene.thresholds()) == ("it would update alarm busy (threshold)", [5])
    scene.deploy(9, has_our_status=False, annotations={"lbc/accept-takeover": "true"})
    assert scene.thresholds() == [9]


@each_order_of_kinds
def test_it_is_deleted_before_what_it_needs(scene, alarms_first):
    scene.deploy(5)
    verdict = scene.deploy(None, alarms_first=alarms_first)
    assert scene.changes == ["delete alarm", "delete target group"]
    assert [obj.ref for obj in verdict.released] == [A]
    assert (scene.alarms, scene.world.leftovers(), scene.states().exists(STACK)) == ({}, [], False)
