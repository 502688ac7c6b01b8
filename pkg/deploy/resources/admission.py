"""The nodes admit a load balancer's packets before those change: their port, their address, or their security group.

Node rules are the bindings' work. So the binding first names what is to come beside what is, the change waits until AWS
has those rules, and only then does the binding lose the old ones. A guard waits for this only briefly.
"""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from pkg.deploy.change import Change, Description, Stage, waiting_for
from pkg.deploy.plan.comparison import Comparison
from pkg.k8s.bindings import Binding, Networking, NetworkPort, NetworkRule, network_rules
from pkg.model.owner import owned_by
from pkg.model.stack import PRESERVE_CLIENT_IP, BindingTemplate, TargetGroup
from pkg.model.state import State, StateKey

_LONGEST_DELAY_OF_A_GUARD = 30.0
_GUARD_WAITS_SINCE = StateKey("guardAwaitsNodes", float, 0.0)
DELAYED_GUARD = Stage.STEP, "a guard is in force"  # provided by each change that has a guard wait for node rules


def may_delay_guard(comparison: Comparison) -> bool:
    """Whether a guard may still wait for node rules. After that, it wins over traffic."""
    observed = comparison.observed
    waited = observed.now - (_GUARD_WAITS_SINCE.get(observed.state) or observed.now)
    return waited < min(_LONGEST_DELAY_OF_A_GUARD, comparison.settings.switch_timeout)


def remember_delay(comparison: Comparison, changes: Sequence[Change], state: State) -> State:
    observed = comparison.observed
    is_delayed = any(DELAYED_GUARD in change.provides for change in changes)
    return _GUARD_WAITS_SINCE.set(state, (_GUARD_WAITS_SINCE.get(observed.state) or observed.now) if is_delayed else 0)


class Admission:
    """The pending changes of one target group that serves, after which its targets are reached in another way."""

    def __init__(self, comparison: Comparison, live: TargetGroup, wanted: TargetGroup, binding: Binding | None) -> None:
        self._comparison = comparison
        self._live = live
        self._wanted = wanted
        self._binding = binding
        self._moves_check = live.health_check.port != wanted.health_check.port
        self._changes_senders = _changes_senders(live, wanted)

    def with_old_rules(self, template: BindingTemplate) -> BindingTemplate:
        """Returns the template with those of the binding's rules that are needed until the changes are made."""
        old_rules, rules = network_rules(self._binding.spec) if self._binding else (), network_rules(template.spec)
        if self._changes_senders:
            needed = [rule for rule in old_rules if rule not in rules]
        else:
            needed = list(self._rule_for_old_check(old_rules, rules)) if self._moves_check else []
        if not (rules and needed):
            return template
        return replace(template, spec=replace(template.spec, networking=Networking((*rules, *needed))))

    def _rule_for_old_check(
        self, old_rules: Sequence[NetworkRule], rules: Sequence[NetworkRule]
    ) -> Iterator[NetworkRule]:
        if not old_rules or not old_rules[0].ports:
            return
        # The builders list the port for traffic first, and the rule for health checks last.
        checked = self._live.health_check.port
        port = NetworkPort("TCP", int(checked) if checked.isdecimal() else old_rules[0].ports[0].port)
        peers = next((rule.peers for rule in reversed(old_rules) if port in rule.ports), None)
        if peers and not any(rule.peers == peers and port in rule.ports for rule in rules):
            yield NetworkRule(peers, (port,))

    def waits(self, kind: Description, template: BindingTemplate) -> Iterator[Change]:
        """Delays the changes until the binding has the template's rules, and AWS has the node rules for them."""
        binding, networking = self._binding, template.spec.networking
        admitted = self._comparison.observed.admitted_bindings or ()
        if not networking or (binding and binding.spec.networking == networking and binding.key in admitted):
            return
        provides = [(Stage.ADMITTED, self._wanted.arn)]
        if self._moves_check:
            what = "the new health check"
        elif self._changes_senders and may_delay_guard(self._comparison):
            what = "the new source addresses"
        else:
            return
        name = binding.name if binding else template.name
        reason = f"the node rules that admit {what}; see the TargetGroupBinding {name}"
        guard = [DELAYED_GUARD] if self._changes_senders else []
        yield waiting_for(reason, kind, template, owned_by(self._wanted.owner), provides=[*provides, *guard])


def _changes_senders(live: TargetGroup, wanted: TargetGroup) -> bool:
    """Whether nodes that admit by address begin, or cease, to see the clients' addresses in place of the NLB's."""
    asked = (wanted.attributes or {}).get(PRESERVE_CLIENT_IP)
    rules = network_rules(wanted.binding.spec) if wanted.binding else ()
    if asked is None or live.attributes is None or not any(peer.ip_block for rule in rules for peer in rule.peers):
        return False
    return wanted.preserves_clients(asked) != live.preserves_clients(live.attributes.get(PRESERVE_CLIENT_IP))
