"""The three guarantees, under random edits, refusals, small quotas, lagging reads and restarts.

`make guarantees` runs it for long. The builder says where a change is to end, and each state on the way is read from
the account by `tests.harness.requests`.

Where room is short, a change may admit a risk. That excuses only the requests that its own writes send astray. A change
that a restart or a lost answer cuts short logs no risk, so that one write is not judged. `test_found_sequences.py`
keeps the sequences that once broke a guarantee.
"""

import itertools
from dataclasses import dataclass, replace

from hypothesis import seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import initialize, rule, run_state_machine_as_test

from pkg.deploy.quotas import Quota, listener_usage
from pkg.sandbox.faults import AwsFault
from tests.harness import manifests, requests
from tests.pkg.deploy.machine import LAGS, SETTINGS, SWITCH_TIMEOUT, Machine
from tests.pkg.deploy.members import (
    CERTIFICATE,
    EDITS,
    FOREIGN_PATH,
    GROUPS,
    OUTSIDE,
    REFUSED_PATH,
    REQUESTS,
    SERVICES,
    Member,
    asked_answers,
    asked_stack,
    edited,
)

NAMES = ("lead", "second", "third")
SMALL_RANGE = 4  # free priorities
# The words by which a change admits that no safe order exists.
ADMITTED_RISKS = ("no room", "no order", "is full", "cannot check", "no rule for a moment")
QUOTAS = st.dictionaries(
    st.sampled_from([Quota.RULES, Quota.ATTACHED_GROUPS, Quota.PERMISSIONS, Quota.LISTENERS]),
    st.integers(1, 5),
    max_size=2,
)


@dataclass(frozen=True)
class Lapse:
    """A request that a write has sent astray. It is a violation unless that write's own change admits the risk."""

    text: str
    next_record: int  # the length of the log at the write


def _is_fair(before, now, after):
    """A client that was shut out may be let in while a switch waits, but never past a guard that is still to come."""
    is_let_in = before == requests.REFUSED != after
    return now == after or (is_let_in and (now[0] != "forward" or after[0] == "forward"))


def _forwarded(actions):
    return {group["TargetGroupArn"] for group in actions[-1].get("ForwardConfig", {}).get("TargetGroups", ())}


class Guarantees(Machine):
    def __init__(self):
        super().__init__(import_tls_secrets=True, feature_gates={"EnableCertificateManagement": True})
        world = self.world
        world.sandbox.add_zone("example.com")
        world.sandbox.seconds_to_issue = 2
        world.cluster.apply(manifests.tls_secret("wildcard", "*.example.com"))
        self.outside = world.sandbox.add_load_balancer("theirs", {80: "HTTP", 443: "HTTPS"})
        for listener in world.aws.listeners().values():
            for priority, path in ((5, FOREIGN_PATH), (102, "/theirs")):
                world.aws.deny(listener, priority, path)
        self.theirs = self._theirs()
        self.has_small_range = False
        self.is_weight_step = False
        for name in SERVICES:
            world.add_backend(name, healthy=name != "sick")
        for name in NAMES:
            world.sandbox.add_certificate(arn=CERTIFICATE + name)
        self.members = {}
        # What each member has been since AWS last had all of it. None stands for a member that is absent.
        self.versions = {name: {None} for name in NAMES}
        self.quotas = {}
        self.before = {}
        self.served = set()
        self.lapses = []  # that have yet to be judged
        self.astray = set()  # the wrong answers that are among the lapses already, each with its group and request

    # What happens

    @initialize(quotas=QUOTAS, lag=LAGS, edits=st.lists(EDITS, min_size=1, max_size=3), small_range=st.booleans())
    def deploy(self, quotas, lag, edits, small_range=False):
        self.has_small_range = small_range
        self.world.cluster.apply(
            manifests.outside_class(self.outside, f"100-{100 + SMALL_RANGE if small_range else 199}")
        )
        self.quotas = quotas
        self.world.sandbox.quota_values = {quota.value: value for quota, value in quotas.items()}
        self.world.lag = lag
        for name, edit in zip(NAMES, edits, strict=False):
            self._set(name, edited(Member(name, paths=(("", "/x", "red"),)), edit))
        self.run(15)

    @rule(name=st.sampled_from(NAMES), edit=EDITS, seconds=st.sampled_from([0, 1, 4, 30]))
    def edit(self, name, edit, seconds):
        self._set(name, edited(self.members.get(name) or Member(name), edit))
        self.run(seconds)

    @rule(
        name=st.sampled_from(NAMES),
        trouble=st.sampled_from(["broken", "refused", "paused", "mended", "mended", "deleted"]),
    )
    def trouble(self, name, trouble):
        if member := self.members.get(name):
            paths = tuple(path for path in member.paths if path[1] != REFUSED_PATH)
            changed = {
                "broken": replace(member, broken=True),
                "refused": replace(member, paths=(*paths[:1], ("", REFUSED_PATH, "blue"), *paths[1:])),
                "paused": replace(member, paused=True),
                "mended": replace(member, broken=False, paused=False, paths=paths),
                "deleted": None,
            }
            self._set(name, changed[trouble])

    @rule(name=st.sampled_from(SERVICES[:3]), port=st.sampled_from([8080, 9090]))
    def move_target_port(self, name, port):
        self.world.add_backend(name, target_port=port)

    @rule()
    def settle(self):
        self.faults = []
        self.run(SWITCH_TIMEOUT * 3 + 30)
        self._check_outcome()

    @rule()
    def delete_everything(self):
        for name in list(self.members):
            self._set(name, None)
        self.run(60)
        assert self.world.leftovers() == []
        assert not [name for name in NAMES if self.world.cluster.stored("Ingress", name)]
        self.versions = {name: {None} for name in NAMES}

    def _set(self, name, member):
        if self.is_going("Ingress", name):
            return
        if member is None and self.members[name].paused:
            self._set(name, replace(self.members[name], paused=False))
        self.before = self._answers()
        self.astray = set()
        self.served = self._served()
        if member:
            self.members[name] = member
            self.world.cluster.apply(member.manifest())
        else:
            del self.members[name]
            self.world.cluster.remove("Ingress", name)
        if not (member and (member.broken or member.paused)):
            self.versions[name].add(member)

    def _before_call(self, call):
        if call.is_write and REFUSED_PATH in str(call.params.get("Conditions")):
            raise AwsFault("SomethingNew", "a code that the controller has never heard of")
        with self.world.sandbox.locked() as account:
            rule = call.operation == "ModifyRule" and account.rules.get(call.params["RuleArn"])
            self.is_weight_step = rule and len(_forwarded(rule.actions) & _forwarded(call.params["Actions"])) == 2
        super()._before_call(call)

    def _theirs(self):
        with self.world.sandbox.locked() as account:
            balancer = account.load_balancers[self.outside]
            rules = [rule for listener in balancer.listeners.values() for rule in listener.rules.values()]
            foreign = {
                rule.arn: (rule.priority, rule.conditions, rule.actions)
                for rule in rules
                if not account.tags.of(rule.arn)
            }
            listeners = [
                (listener.description, listener.extra_certificates) for listener in balancer.listeners.values()
            ]
            return repr((balancer.description, account.tags.of(self.outside), listeners, sorted(foreign.items())))

    def check_write(self, call):
        self._check_traffic(call)
        rules = call.params.get("RulePriorities", [call.params])
        priorities = [rule["Priority"] for rule in rules if "Priority" in rule]
        if "/theirs/" in str(call.params) and (
            self._theirs() != self.theirs or not set(priorities) <= set(range(100, 200))
        ):
            self.violations.append(f"{call} has changed what is not ours")

    # What must hold

    def _balancers(self, account):
        """By group: the load balancers that have clients, which takes an Ingress that has shown the address."""
        stored = filter(None, (self.world.cluster.stored("Ingress", name) for name in NAMES))
        shown = str([ingress.get("status") for ingress in stored])
        balancers = {}
        for balancer in account.load_balancers.values():
            if balancer.description["DNSName"] in shown:
                balancers[account.tags.of(balancer.arn).get("ingress.k8s.aws/stack", OUTSIDE)] = balancer
        return balancers

    def _answers(self):
        with self.world.sandbox.locked() as account:
            return {
                group: [requests.answer(account, balancer, request) for request in REQUESTS]
                for group, balancer in self._balancers(account).items()
            }

    def _served(self):
        with self.world.sandbox.locked() as account:
            return {
                (group, index)
                for group, balancer in self._balancers(account).items()
                for index, request in enumerate(REQUESTS)
                if requests.is_served(account, balancer, request)
            }

    def _fits(self, members_of):
        for group in GROUPS:
            stack = asked_stack(group, members_of(group))
            used = listener_usage(list(stack.listeners()))
            families = [":" in rule.source for managed in stack.security_groups for rule in managed.permissions]
            used[Quota.PERMISSIONS] = families.count(False)
            if group == OUTSIDE:
                used |= {
                    Quota.RULES: used[Quota.RULES] + 4 * bool(used[Quota.RULES]),
                    Quota.PERMISSIONS: 0,
                    Quota.LISTENERS: 0,
                }
                if self.has_small_range and any(len(listener.rules) > SMALL_RANGE for listener in stack.listeners()):
                    return False
            if any(used[quota] > value for quota, value in self.quotas.items()):
                return False
        return True

    @property
    def _is_cramped(self):
        uses_range = any(
            member and member.group == OUTSIDE for versions in self.versions.values() for member in versions
        )
        return bool(self.quotas) or (self.has_small_range and uses_range)

    def _wanted(self, group):
        return tuple(member for _, member in sorted(self.members.items()) if member.group == group)

    def _ends(self, group):
        """The sets of members that a change may end with. One that is in trouble, or moves, stays as it has been."""
        choices = []
        for name in NAMES:
            member, versions = self.members.get(name), self.versions[name]
            moves = len({version.group for version in versions if version}) > 1
            may_stay = (
                moves or self._is_cramped or (member and (member.is_troubled or member.certificate == "requested"))
            )
            possible = versions if may_stay else [member]
            choices.append({version if version and version.group == group else None for version in possible})
        return {tuple(filter(None, members)) for members in itertools.product(*choices)}

    def _check_traffic(self, call):
        served, answers = self._served(), self._answers()
        for group, now in answers.items():
            before = self.before.setdefault(group, now)
            changed = [index for index, answer in enumerate(now) if answer != before[index]]
            if self.is_weight_step:  # a canary's step waits for no other edit
                self.before[group] = before = [now[i] if i in changed else answer for i, answer in enumerate(before)]
                changed = []
            lost = [index for its_group, index in self.served - served if its_group == group]
            for members in self._ends(group) if changed or lost else ():
                asked = asked_answers(group, members)
                changed = [index for index in changed if not _is_fair(before[index], now[index], asked[index][0])]
                if self._is_cramped:  # a member that has never had room for a rule still has its listener
                    changed = [i for i in changed if (now[i], asked[i][0]) != (("status", 404), requests.REFUSED)]
                lost = [index for index in lost if asked[index][1]]
                if not changed and not lost:
                    break
            for index in changed:
                if (group, index, now[index]) not in self.astray:
                    self.astray.add((group, index, now[index]))
                    self._note_lapse(call, f"{REQUESTS[index]} gets {now[index]}, and got {before[index]}")
            for index in lost:
                self._note_lapse(call, f"{REQUESTS[index]} reaches no healthy target")
        self.served = served

    def _note_lapse(self, call, what):
        """Only where room is short may a change admit a risk."""
        lapse = Lapse(f"after {call}, {what}", next_record=len(self.world.records))
        if not self._is_cramped:
            self.violations.append(lapse.text)
        elif self.faults[:1] not in (["restart"], ["lost answer"]):  # either keeps the change out of the log
            self.lapses.append(lapse)

    def _is_admitted(self, lapse):
        """A change is logged with its risk once it is made, and a trade of node rules just before."""
        records = self.world.records
        before = [record["msg"] for record in records[: lapse.next_record][-1:]]
        changes = records[lapse.next_record :][:1]
        if changes and changes[0]["msg"].startswith("reorder"):
            # It puts the rules that are to go last, so their deletions' risks come true already.
            later = records[lapse.next_record + 1 :]
            changes += itertools.takewhile(lambda record: record["msg"].startswith("delete rule"), later)
        risks = before + [change.get("risk", "") for change in changes]
        return any(words in risk for risk in risks for words in ADMITTED_RISKS)

    def run(self, seconds):
        self.world.run(seconds)
        self.served = self._served()
        self.violations += [lapse.text for lapse in self.lapses if not self._is_admitted(lapse)]
        self.lapses = []
        assert not self.violations, self.violations[0]

    def _reason(self, name):
        return self.world.cluster.status(name).get("reason")

    def _check_outcome(self):
        troubled = [member for member in self.members.values() if member.is_troubled]
        if self._is_cramped and (troubled or not self._fits(self._wanted)):
            return
        for name, member in self.members.items():
            assert (self._reason(name) == "Applied") != member.is_troubled, f"{name} is {self._reason(name)}"
        for name in NAMES:
            if self.members.get(name) not in troubled:
                assert name in self.members or not self.world.cluster.stored("Ingress", name), (
                    f"{name} still has its finalizer"
                )
                self.versions[name] = {self.members.get(name)}
        for group, answers in self._answers().items():
            ends = [asked_answers(group, members) for members in self._ends(group)]
            for index, answer in enumerate(answers):
                assert answer in [asked[index][0] for asked in ends], f"{REQUESTS[index]} ends with {answer}"
        if not troubled:
            self._check_nothing_is_left_to_do()

    def _check_nothing_is_left_to_do(self):
        stacks = [asked_stack(group, self._wanted(group)) for group in GROUPS]
        with self.world.sandbox.locked() as account:
            assert len(account.target_groups) == sum(len(stack.target_groups) for stack in stacks)
            rules = [rule for rule in account.rules.values() if rule.priority and account.tags.of(rule.arn)]
            assert len(rules) == sum(len(listener.rules) for stack in stacks for listener in stack.listeners())
        self.check_that_a_restart_writes_nothing()


def test_the_guarantees_hold_after_every_write(number=1):
    run_state_machine_as_test(seed(number)(Guarantees), settings=settings(SETTINGS, max_examples=30))
