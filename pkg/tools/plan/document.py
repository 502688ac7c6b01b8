"""A plan as JSON. Every output format is made from this, and docs/reference/cli.md describes it."""

import dataclasses
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from pkg.deploy.change import Change, EndStateRisk, FieldChange, Verb
from pkg.deploy.naming import Namer, essentials
from pkg.k8s.meta import Json
from pkg.model.accelerator import Accelerator, AcceleratorListener
from pkg.model.certificate import Certificate
from pkg.model.endpoint_service import EndpointService, endpoint_services_of
from pkg.model.problems import Guarantee
from pkg.model.routing import Actions, targets_of
from pkg.model.stack import Listener, Stack, StackId, TargetGroup, reference
from pkg.tools.manifests.reading import Finding
from pkg.tools.plan import quotas
from pkg.tools.plan.models import PodGuess
from pkg.tools.plan.naming import stack_label
from pkg.tools.plan.requests import request_rows
from pkg.tools.plan.run import Results

VERSION = 1
ACTIONS = ("create", "update", "replace", "delete")


def namer_for(results: Results, stack_id: StackId) -> Namer:
    build = results.stacks[stack_id].build
    return Namer(
        results.pipeline.caches,
        results.pipeline.backend_group.id(),
        build.stack if build else None,
        results.pipeline.inventory_of(stack_id).peek(stack_id).snapshot(),
    )


def plan_document(results: Results) -> Json:
    """Turns the results into the document that every output format is made from."""
    pods = PodGuess(*results.backends) if results.backends else None
    requests = request_rows(results, pods) if pods else []
    with_outage = {row["stack"] for row in requests if row["destructive"]}
    changes: list[Json] = []
    stacks = []
    for stack_id, result in sorted(results.stacks.items()):
        namer = namer_for(results, stack_id)
        for entry in _changes(result.changes, namer):
            if isinstance(entry["risk"], EndStateRisk) and stack_label(stack_id) not in with_outage:
                entry["risk"] = None
            changes.append({"stack": stack_label(stack_id)} | entry)
        if result.build and result.build.stack and not result.build.stack.empty:
            stacks.append(_stack(result.build.stack, namer, results))
    changes += _target_changes(results)
    if results.mode == "create":  # a resource that takes several calls to make is still one change
        changes = [change for change in changes if change["action"] == "create"]
    counts = Counter(change["action"] for change in changes)
    unmodelled = sum(bool(change["risk"]) and not isinstance(change["risk"], EndStateRisk) for change in changes)
    verdicts = {
        "destructive": sum(bool(row["destructive"]) for row in requests) + unmodelled,
        "exposure": sum(bool(row["exposure"]) for row in requests),
    }
    # What the controller would hold, or AWS refuse, fails a gate, also where no request that is served today changes.
    problems = list(map(problem_entry, dict.fromkeys(results.findings)))
    held = Counter(finding.problem.held_for for finding in results.findings)
    refused = sum(len(result.overruns) for result in results.stacks.values()) + sum(map(_is_past_ceiling, problems))
    verdicts["destructive"] = (
        verdicts["destructive"] or held[Guarantee.TRAFFIC] + held[Guarantee.INDEPENDENCE] + refused
    )
    verdicts["exposure"] = verdicts["exposure"] or held[Guarantee.GUARDS]
    return {
        "version": VERSION,
        "mode": results.mode,
        "summary": {action: counts[action] for action in ACTIONS} | verdicts,
        "problems": problems,
        "assumptions": sorted([*results.assumptions, *(pods.assumptions if pods else ())]),
        "requests": requests,
        "changes": changes,
        "stacks": stacks,
        "nodeRules": [_named(rule, results) for rule in results.pipeline.node_rules.needed()],
    }


def _named(text: str, results: Results) -> str:
    group_id = results.pipeline.backend_group.id()
    return text.replace(group_id, "the shared backend group") if group_id else text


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
        "heldFor": problem.held_for,
    }


def _entry(action: str, resource: str, name: str, fields: list[Json], risk: str) -> Json:
    return {"action": action, "resource": resource, "name": name, "fields": fields, "risk": risk or None}


def _identity(change: Change) -> tuple[str, str, str] | None:
    """Returns what a deletion and a creation share if they are one replacement. None if the kind is never replaced."""
    return (change.noun, change.parent, getattr(change.resource, change.kind.identity)) if change.kind.fixed else None


def _changes(plan: Sequence[Change], namer: Namer) -> Iterator[Json]:
    created = {_identity(change) for change in plan if change.verb is Verb.CREATE} - {None}
    deletions = (change for change in plan if change.verb is Verb.DELETE)
    replaced = {_identity(change): change for change in deletions if _identity(change) in created}
    for change in _merged(plan):
        old, kind = replaced.get(_identity(change)), change.kind
        if old and change.verb is Verb.CREATE:
            pairs = ((name, getattr(old.resource, name), getattr(change.resource, name)) for name in kind.fixed)
            yield _entry("replace", kind.noun, change.name, namer.fields(pairs), old.risk or change.risk)
        elif kind.updated_as:
            yield _entry("update", kind.updated_as, change.name, [], "")
        elif change is not old:
            fields = namer.fields(change.fields or essentials(change))
            yield _entry(change.verb.value, kind.noun, change.name, fields, change.risk)


def _merged(plan: Sequence[Change]) -> Iterable[Change]:
    """Merges the writes that update one resource into one change. Those that can drop traffic stay apart."""
    merged: dict[object, Change] = {}
    for change in plan:
        key = (change.noun, change.name, change.parent, change.risk) if change.verb is Verb.UPDATE else change
        if earlier := merged.get(key):
            fields = {field.name: field for field in earlier.fields}
            for field in change.fields:
                first = fields.setdefault(field.name, field)
                if isinstance(field.new, dict):
                    fields[field.name] = FieldChange(field.name, field.old | first.old, first.new | field.new)
                else:
                    fields[field.name] = first._replace(new=field.new)
            change = dataclasses.replace(earlier, fields=tuple(fields.values()))
        merged[key] = change
    return merged.values()


def _target_changes(results: Results) -> Iterator[Json]:
    for key, (joining, leaving) in results.targets.items():
        fields = [{"name": "targets", "old": sorted(map(str, leaving)), "new": sorted(map(str, joining))}]
        yield {"stack": "Targets"} | _entry("update", "binding", key, fields, "")
    for change in results.node_rules:
        verb, _, name = _named(change, results).partition(" ")
        yield {"stack": "Node rules"} | _entry("create" if verb == "authorize" else "delete", "node rule", name, [], "")


def _accelerator_listener(listener: AcceleratorListener, namer: Namer) -> Json:
    groups = [
        {"region": group.region, "trafficDial": group.traffic_dial}
        | {"endpoints": namer.value(group.endpoints), "portOverrides": namer.value(group.overrides)}
        for group in listener.groups
    ]
    return {"protocol": listener.protocol, "ports": namer.value(listener.ports), "endpointGroups": groups}


def _endpoint_service(service: EndpointService) -> Json:
    return {
        "principals": list(service.principals),
        "acceptanceRequired": service.acceptance_required,
        "privateDnsName": service.private_dns_name or None,
    }


def _stack(stack: Stack, namer: Namer, results: Results) -> Json:
    def routed(actions: Actions) -> Json:
        backends = [{"name": namer.backend(target.group), "weight": target.weight} for target in targets_of(actions)]
        return {"action": namer.actions(actions), "backends": backends}

    def listener_entry(listener: Listener) -> Json:
        rules = [
            {
                "conditions": rule.describe(),
                "hosts": [*host.values, *host.regex_values] if (host := rule.condition("host-header")) else [],
                "transforms": namer.value(rule.transforms),
                "owner": str(rule.owner) if rule.owner else None,
            }
            | routed(rule.actions)
            for rule in listener.rules
        ]
        return {
            "protocol": listener.protocol,
            "port": listener.port,
            "certificates": namer.value(listener.certificates),
            "rules": rules,
            "default": routed(listener.default_actions),
        }

    def group_entry(group: TargetGroup) -> Json:
        registered = (
            results.pipeline.targets.known(namer.arn(reference(group.id)) or "") or group.balancer_targets or ()
        )
        check = group.health_check
        return {
            "name": group.name,
            "backend": namer.backend(reference(group.id)),
            "targetType": group.target_type,
            "protocol": group.protocol,
            "healthCheck": " ".join(filter(None, (check.protocol, check.path, f"on {check.port}"))),
            "targets": namer.value(sorted(registered)),
        }

    balancers = [
        {
            "name": balancer.name,
            "type": balancer.type,
            "scheme": balancer.scheme,
            "ipAddressType": balancer.ip_address_type,
        }
        | {"subnets": namer.value(balancer.subnets), "securityGroups": namer.value(balancer.security_groups)}
        | {"listeners": [listener_entry(listener) for listener in balancer.listeners]}
        | {"endpointServices": [_endpoint_service(service) for service in endpoint_services_of(balancer)]}
        for balancer in stack.load_balancers
    ]
    return {
        "name": stack_label(stack.id),
        "unchanged": results.stacks[stack.id].is_unchanged,
        "loadBalancers": balancers,
        "targetGroups": [group_entry(group) for group in stack.target_groups],
        "securityGroups": [
            {"name": group.name, "rules": namer.value(sorted(group.permissions))} for group in stack.security_groups
        ],
        "certificates": [
            {"name": certificate.name, "names": list(certificate.names), "authority": certificate.authority or None}
            for certificate in stack.of(Certificate)
        ],
        "accelerators": [
            {
                "name": accelerator.name,
                "ipAddressType": accelerator.ip_address_type,
                "listeners": [_accelerator_listener(listener, namer) for listener in accelerator.listeners],
            }
            for accelerator in stack.of(Accelerator)
        ],
    }


def _is_past_ceiling(problem: Json) -> bool:
    return (problem["severity"], problem["field"]) == ("error", quotas.QUOTA)


def has_errors(document: Json, *, besides_quotas: bool = False) -> bool:
    """`besides_quotas` is for a gate that fails for those anyway, with its own exit code."""
    errors = (problem for problem in document["problems"] if problem["severity"] == "error")
    return any(not (besides_quotas and _is_past_ceiling(error)) for error in errors)
