"""A plan as JSON. Every output format is made from this, and docs/cli.md describes it."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from controller.planning.manifests import Finding
from controller.planning.naming import Namer
from controller.planning.run import Results
from pkg.deploy.plan import Change, Create, Delete, Plan, Reorder
from pkg.k8s.meta import Json
from pkg.model.routing import Actions, Rule, targets_of
from pkg.model.stack import Listener, LoadBalancer, SecurityGroup, Stack, StackId, TargetGroup, reference

VERSION = 1
ACTIONS = ("create", "update", "replace", "delete")
_FIXED: dict[type, tuple[str, ...]] = {
    LoadBalancer: ("scheme",),
    TargetGroup: ("target_type", "protocol", "protocol_version", "ip_address_type", "control_port"),
    Listener: ("protocol",),
    Rule: ("actions", "transforms"),
}


def stack_label(stack_id: StackId) -> str:
    kind = stack_id.prefix.partition(".")[0].title()
    return f"{kind} {stack_id.name}" if "/" in stack_id.name else f"{kind} group {stack_id.name}"


def namer_for(results: Results, stack_id: StackId) -> Namer:
    build = results.stacks[stack_id].build
    return Namer(results.parts, build.stack if build else None, results.parts.inventory.peek(stack_id).snapshot())


def plan_document(results: Results) -> Json:
    changes: list[Json] = []
    stacks = []
    for stack_id, result in sorted(results.stacks.items()):
        namer = namer_for(results, stack_id)
        changes += ({"stack": stack_label(stack_id)} | entry for entry in _changes(result.changes, namer))
        if result.build and result.build.stack and not result.build.stack.empty:
            stacks.append(_stack(result.build.stack, namer, results))
    changes += _target_changes(results)
    if results.mode == "create":  # a resource that takes several calls to make is still one change
        changes = [change for change in changes if change["action"] == "create"]
    counts = Counter(change["action"] for change in changes)
    return {
        "version": VERSION,
        "mode": results.mode,
        "summary": {action: counts[action] for action in ACTIONS}
        | {"destructive": sum(bool(c["risk"]) for c in changes)},
        "problems": [problem_entry(finding) for finding in results.findings],
        "assumptions": results.assumptions,
        "changes": changes,
        "stacks": stacks,
        "nodeRules": [_named(rule, results) for rule in results.parts.node_rules.needed()],
    }


def _named(text: str, results: Results) -> str:
    return text.replace(results.parts.backend_group.id() or "\0", "the shared backend group")


def problem_entry(finding: Finding) -> Json:
    problem = finding.problem
    return {
        "severity": "error" if problem.blocking else "warning",
        "file": finding.file or None,
        "line": finding.line or None,
        "object": str(problem.object).strip() or None,
        "field": problem.field or None,
        "problem": problem.wrong,
        "remedy": problem.remedy,
    }


def _entry(action: str, resource: str, name: str, fields: list[Json], risk: str) -> Json:
    return {"action": action, "resource": resource, "name": name, "fields": fields, "risk": risk or None}


def _fields(name: str, old: Any, new: Any) -> Iterator[Json]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in sorted(old | new):
            yield from _fields(f"{name}.{key}", old.get(key), new.get(key))
    elif old != new or name == "client_secret":
        yield {"name": name, "old": old, "new": new}


def _identity(change: Change[Any]) -> tuple[str, str, str] | None:
    resource = change.resource
    if type(resource) not in _FIXED:
        return None
    return change.noun, change.parent, resource.identity if isinstance(resource, Rule) else resource.id


def _changes(plan: Plan, namer: Namer) -> Iterator[Json]:
    created = {_identity(change) for change in plan if isinstance(change, Create)} - {None}
    replaced = {
        _identity(change): change for change in plan if isinstance(change, Delete) and _identity(change) in created
    }
    for change in plan:
        old, resource = replaced.get(_identity(change)), change.resource
        if old and isinstance(change, Create):
            pairs = ((name, getattr(old.resource, name), getattr(resource, name)) for name in _FIXED[type(resource)])
            fields = [field for name, was, now in pairs for field in _fields(name, namer.value(was), namer.value(now))]
            yield _entry("replace", change.noun, change.name, fields, old.risk or change.risk)
        elif isinstance(change, Reorder):
            yield _entry("update", "rule order", change.name, [], "")
        elif change is not old:
            fields = [
                field for name, was, now in change.fields for field in _fields(name, namer.value(was), namer.value(now))
            ]
            yield _entry(change.VERB, change.noun, change.name, fields or list(_essentials(change, namer)), change.risk)


def _essentials(change: Change[Any], namer: Namer) -> Iterator[Json]:
    """What a reader needs to know of something that comes or goes whole."""
    shown: dict[type, tuple[str, ...]] = {
        Rule: ("actions",),
        Listener: ("default_actions", "certificate"),
        LoadBalancer: ("type", "scheme"),
        TargetGroup: ("target_type", "protocol"),
    }
    values = {name: getattr(change.resource, name) for name in shown.get(type(change.resource), ())}
    if isinstance(change.resource, SecurityGroup):
        values["permissions"] = sorted(change.resource.permissions)
    for name, value in values.items():
        sides = (None, namer.value(value or None))
        yield from _fields(name, *(reversed(sides) if isinstance(change, Delete) else sides))


def _target_changes(results: Results) -> Iterator[Json]:
    for key, (joining, leaving) in results.targets.items():
        fields = [{"name": "targets", "old": sorted(map(str, leaving)), "new": sorted(map(str, joining))}]
        yield {"stack": "Targets"} | _entry("update", "binding", key, fields, "")
    for change in results.node_rules:
        verb, _, name = _named(change, results).partition(" ")
        yield {"stack": "Node rules"} | _entry("create" if verb == "authorize" else "delete", "node rule", name, [], "")


def _stack(stack: Stack, namer: Namer, results: Results) -> Json:
    def routed(actions: Actions) -> Json:
        backends = [{"name": namer.backend(target.group), "weight": target.weight} for target in targets_of(actions)]
        return {"action": namer.actions(actions), "backends": backends}

    def listener(found: Listener) -> Json:
        rules = [
            {
                "conditions": rule.describe(),
                "hosts": [*host.values, *host.regex_values] if (host := rule.condition("host-header")) else [],
                "transforms": namer.value(rule.transforms),
                "owner": rule.owner or None,
            }
            | routed(rule.actions)
            for rule in found.rules
        ]
        certificates = [found.certificate, *found.extra_certificates] if found.certificate else []
        return {
            "protocol": found.protocol,
            "port": found.port,
            "certificates": certificates,
            "rules": rules,
            "default": routed(found.default_actions),
        }

    def group(found: TargetGroup) -> Json:
        registered = results.parts.targets.known(namer.arn(reference(found.id)) or "") or found.balancer_targets or ()
        check = found.health_check
        return {
            "name": found.name,
            "backend": namer.backend(reference(found.id)),
            "targetType": found.target_type,
            "protocol": found.protocol,
            "healthCheck": " ".join(filter(None, (check.protocol, check.path, f"on {check.port}"))),
            "targets": namer.value(sorted(registered)),
        }

    balancers = [
        {"name": found.name, "type": found.type, "scheme": found.scheme, "ipAddressType": found.ip_address_type}
        | {"subnets": namer.value(found.subnets), "securityGroups": namer.value(found.security_groups)}
        | {"listeners": [listener(one) for one in found.listeners]}
        for found in stack.load_balancers
    ]
    return {
        "name": stack_label(stack.id),
        "loadBalancers": balancers,
        "targetGroups": [group(found) for found in stack.target_groups],
        "securityGroups": [
            {"name": found.name, "rules": namer.value(sorted(found.permissions))} for found in stack.security_groups
        ],
    }
