"""Listener rules and their priorities."""

from collections.abc import Iterable

from pkg.sandbox.faults import require
from pkg.sandbox.services import tag_store
from pkg.sandbox.services.elbv2 import actions, conditions
from pkg.sandbox.services.elbv2.naming import check_selectors
from pkg.sandbox.services.operations import operation
from pkg.sandbox.services.state import Account, Json, Listener, Rule


def add(account: Account, listener: Listener, priority: int | None, does: list[Json], tags: dict[str, str]) -> Rule:
    arn = f"{listener.arn.replace(':listener/', ':listener-rule/')}/{account.new_id('rule', listener.arn, 16)}"
    rule = account.rules[arn] = listener.rules[priority] = Rule(arn, listener, priority, [], created_at=account.now)
    actions.assign(account, rule, does)
    account.tags.add("listener-rule", arn, tags)
    return rule


def remove(account: Account, rule: Rule) -> None:
    actions.assign(account, rule, [])
    del account.rules[rule.arn], rule.listener.rules[rule.priority]
    account.bury("listener-rule", rule.arn, rule.arn)


def _reply(rules: Iterable[Rule]) -> Json:
    return {
        "Rules": [
            {
                "RuleArn": rule.arn,
                "Priority": str(rule.priority or "default"),
                "IsDefault": rule.priority is None,
                "Conditions": rule.conditions,
                "Actions": rule.actions,
                "Transforms": rule.transforms,
            }
            for rule in rules
        ]
    }


def _editable(account: Account, arn: str) -> Rule:
    rule = account.rule(arn)
    require(rule.priority, f"The default rule '{arn}' changes only with its listener", "OperationNotPermitted")
    return rule


@operation("elbv2")
def create_rule(account: Account, params: Json) -> Json:
    listener, priority = account.listener(params["ListenerArn"]), params["Priority"]
    balancer = listener.load_balancer
    matches = conditions.normalised(params["Conditions"], balancer.is_application)
    conditions.check_transforms(params.get("Transforms", []), balancer.is_application)
    does = actions.normalised(params["Actions"])
    actions.check_fit(account, balancer, listener.description, does)
    tags = tag_store.checked(params.get("Tags", []), "elbv2")
    require(priority not in listener.rules, f"Priority '{priority}' is currently in use", "PriorityInUse")
    count = sum(len(sibling.rules) - 1 for sibling in balancer.listeners.values()) + 1
    account.check_quota(count, 100, "TooManyRules", "rules per load balancer")
    rule = add(account, listener, priority, does, tags)
    rule.conditions, rule.transforms = matches, params.get("Transforms", [])
    return _reply([rule])


@operation("elbv2")
def describe_rules(account: Account, params: Json) -> Json:
    check_selectors(params, "ListenerArn", "RuleArns", required=True)
    if params.get("RuleArns"):
        return _reply(map(account.rule, params["RuleArns"]))
    rules = account.listener(params["ListenerArn"]).rules.values()
    return _reply(sorted(rules, key=lambda rule: (rule.priority is None, rule.priority)))


@operation("elbv2")
def modify_rule(account: Account, params: Json) -> Json:
    rule = _editable(account, params["RuleArn"])
    balancer = rule.listener.load_balancer
    matches, does, transforms = rule.conditions, rule.actions, params.get("Transforms", [])
    require(not (transforms and params.get("ResetTransforms")), "Either give transforms or reset them")
    conditions.check_transforms(transforms, balancer.is_application)
    if params.get("Conditions"):
        matches = conditions.normalised(params["Conditions"], balancer.is_application)
    if params.get("Actions"):
        does = actions.normalised(params["Actions"], rule.actions)
        actions.check_fit(account, balancer, rule.listener.description, does, rule)
    rule.conditions = matches
    actions.assign(account, rule, does)
    # An empty list changes nothing: only a reset clears them.
    if transforms or params.get("ResetTransforms"):
        rule.transforms = transforms
    return _reply([rule])


@operation("elbv2")
def delete_rule(account: Account, params: Json) -> Json:
    remove(account, _editable(account, params["RuleArn"]))
    return {}


@operation("elbv2")
def set_rule_priorities(account: Account, params: Json) -> Json:
    pairs = params["RulePriorities"]
    require(pairs and all(len(pair) == 2 for pair in pairs), "Give pairs of a rule and a priority")
    moves = [(_editable(account, pair["RuleArn"]), pair["Priority"]) for pair in pairs]
    moved = {rule.arn for rule, _ in moves}
    require(len(moved) == len(moves), "A rule is given more than once")
    # Only the final order is judged, so rules may swap places.
    taken = set()
    for rule, priority in moves:
        holder = rule.listener.rules.get(priority)
        free = (holder is None or holder.arn in moved) and (rule.listener.arn, priority) not in taken
        require(free, f"Priority '{priority}' is currently in use", "PriorityInUse")
        taken.add((rule.listener.arn, priority))
    for rule, _ in moves:
        del rule.listener.rules[rule.priority]
    for rule, priority in moves:
        rule.priority, rule.listener.rules[priority] = priority, rule
    return _reply(rule for rule, _ in moves)
