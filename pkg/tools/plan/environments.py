"""The plan of a whole repository: that of each environment, and all that could not be seen, in one document."""

from collections.abc import Callable, Iterable

from pkg.k8s.meta import Json
from pkg.tools.manifests.reading import Finding, Manifests
from pkg.tools.plan.document import ACTIONS, VERSION, plan_document, problem_entry
from pkg.tools.plan.run import Results
from pkg.tools.plan.text import summary_line
from pkg.tools.repository.reading import Environment, Repository
from pkg.tools.repository.unseen import Remarks

Planner = Callable[[Manifests, Manifests | None], Results]

_COUNTS = *ACTIONS, "destructive", "exposure"
_LISTS = "problems", "requests", "changes", "stacks"


def repository_document(repository: Repository, plan: Planner, *, is_gate: bool) -> Json:
    """For a gate, a change that cannot be seen is an error."""
    is_alone = len(repository.environments) == 1
    parts = {
        environment.name: _document(environment, plan, is_alone=is_alone, is_gate=is_gate)
        for environment in repository.environments
    }
    whole: Json = {
        "version": VERSION,
        "mode": next(iter(parts.values()))["mode"],
        "understood": any(part["understood"] for part in parts.values()),
        "summary": {count: sum(part["summary"][count] for part in parts.values()) for count in _COUNTS},
    }
    for key in _LISTS:
        whole[key] = [entry | {"environment": name} for name, part in parts.items() for entry in part[key]]
    own = [problem | {"environment": None} for problem in _problems(repository.remarks, is_gate)]
    whole["problems"] = own + _once(whole["problems"])
    for key in ("assumptions", "nodeRules"):
        whole[key] = list(dict.fromkeys(text for part in parts.values() for text in part[key]))
    return whole | {"environments": [_about(name, part) for name, part in parts.items()]}


def _document(environment: Environment, plan: Planner, *, is_alone: bool, is_gate: bool) -> Json:
    remarks = environment.remarks
    if is_alone or (environment.may_have_balancers and not environment.is_unchanged):
        results = plan(environment.new, environment.old)
        document = plan_document(results)
        is_understood = results.mode == "live" or any(document[key] for key in ("stacks", "changes", "requests"))
        if results.mode == "live":  # then the cluster says which objects are new
            remarks = Remarks(remarks.findings, results.unseen, remarks.assumptions)
    else:
        mode = "create" if environment.old_entries is None else "from"
        document = {key: [] for key in (*_LISTS, "assumptions", "nodeRules")}
        document |= {"mode": mode, "summary": dict.fromkeys(_COUNTS, 0)}
        is_understood = environment.may_have_balancers
    return document | {
        "understood": is_understood,
        "problems": [*_problems(remarks, is_gate), *document["problems"]],
        "assumptions": sorted([*document["assumptions"], *remarks.assumptions]),
    }


def _problems(remarks: Remarks, is_gate: bool) -> list[Json]:
    def entries(findings: Iterable[Finding]) -> list[Json]:
        return [problem_entry(finding) for finding in dict.fromkeys(findings)]

    unseen = {"severity": "error" if is_gate else "warning", "unseen": True}
    return [*(problem | unseen for problem in entries(remarks.unseen)), *entries(remarks.findings)]


def _once(problems: list[Json]) -> list[Json]:
    """A problem that several environments share is listed once, for none."""
    by_text: dict[str, Json] = {}
    for problem in problems:
        shared = problem | {"environment": None}
        earlier = by_text.setdefault(str(shared), problem)
        if earlier["environment"] != problem["environment"]:
            by_text[str(shared)] = shared
    return list(by_text.values())


def _about(name: str, part: Json) -> Json:
    has_errors = any(problem["severity"] == "error" or problem.get("unseen") for problem in part["problems"])
    is_changed = bool(part["changes"] or part["requests"] or any(part["summary"].values()) or has_errors)
    about = {"name": name, "verdict": summary_line(part), "changed": is_changed}
    return about | {key: part[key] for key in ("understood", "summary", "assumptions", "nodeRules")}
