"""The files of a migration, in the layout of upstream's tool, and its report."""

import json
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

import yaml

from pkg.gateway.build import DRY_RUN
from pkg.k8s.meta import Json
from pkg.tools.migrate.migration import Migrated
from pkg.tools.plan.text import field_line, request_lines
from pkg.tools.terminal import printable, styled


def layout(
    objects: Sequence[Json], folder: Path, extension: str, *, by_namespace: bool, stem: str
) -> dict[Path, list[Json]]:
    """Returns the objects by the file that each goes into."""
    files: dict[Path, list[Json]] = {}
    for obj in objects:
        path = folder / f"{stem}.{extension}"
        if by_namespace:
            namespace = obj["metadata"].get("namespace")
            path = folder / namespace / path.name if namespace else folder / f"gatewayclass.{extension}"
        files.setdefault(path, []).append(obj)
    return files


def write_files(
    objects: Sequence[Json], folder: Path, extension: str, *, by_namespace: bool, stem: str = "gateway-resources"
) -> list[Path]:
    plain = json.loads(json.dumps(objects))  # so that YAML needs no tags or anchors
    files = layout(plain, folder, extension, by_namespace=by_namespace, stem=stem)
    for path, in_file in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        as_json = (json.dumps(obj, indent=4) + "\n" for obj in in_file)
        path.write_text("".join(as_json) if extension == "json" else as_yaml(in_file))
    return list(files)


def as_yaml(documents: Sequence[object]) -> str:
    """No line is folded, so that JSON in an annotation stays readable."""
    dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
    return yaml.dump_all(documents, Dumper=dumper, sort_keys=False, width=1 << 20)


def difference_lines(migrated: Migrated) -> Iterator[str]:
    count = migrated.differences
    noun = "difference" if count == 1 else "differences"
    verdict = f"{count} {noun}" if count else "every request and setting is the same"
    yield styled(f"{migrated.label} becomes {migrated.gateway}: {verdict}.", "yellow" if count else "green")
    lines = list(request_lines(migrated.requests, None))[:-1] if migrated.requests else []
    lines += [printable(field_line(setting)) for setting in migrated.settings]
    lines += [printable(problem) for problem in migrated.others]
    yield from (f"  {line}" for line in lines)


def cut_over_lines(folder: Path, *, dry_run: bool) -> Iterator[str]:
    steps = [f"kubectl apply --recursive -f {shlex.quote(str(folder))}"]
    if dry_run:
        steps.append(f"Let each Gateway get its ALB: kubectl annotate gateway -n NAMESPACE NAME {DRY_RUN}-")
    steps += [
        "Wait until `lbc explain gateway NAME -n NAMESPACE` finds nothing broken. The Ingresses serve meanwhile.",
        "Restart the workloads that use readiness gates, so that their pods get the new target groups' gates too.",
        "Try the new address, as with: curl --connect-to ::ADDRESS https://HOST/",
        "Point DNS at the new address, by weights if you can. To go back, point it at the old one.",
        "Delete the Ingresses once the old ALBs get no more requests, and not before the records' TTL has passed.",
    ]
    yield styled("To cut over with no downtime:", bold=True)
    yield from (printable(f"  {number}. {step}") for number, step in enumerate(steps, 1))
