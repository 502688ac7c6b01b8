"""Rendering a chart with `helm template`, as for a current cluster. Nothing is fetched."""

import json
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from pkg.k8s.meta import Json
from pkg.tools.manifests.documents import Unreadable, read_documents, read_file
from pkg.tools.repository.fields import mappings_at, text_at
from pkg.tools.repository.job import Elsewhere, Job
from pkg.tools.repository.programs import Missing
from pkg.tools.repository.variables import with_words

CHART = "Chart.yaml"
KUBERNETES_VERSION = "1.34.0"
_MOST_BYTES = 100 << 20  # helm's own limit on a chart
_MOST_CHARTS = 200  # in one chart, with its dependencies and theirs
# Helm knows the built-in group versions without a cluster, but none of the kinds in them.
_KINDS = {
    "v1": "ConfigMap Endpoints Namespace PersistentVolume PersistentVolumeClaim Pod Secret Service ServiceAccount",
    "admissionregistration.k8s.io/v1": "MutatingWebhookConfiguration ValidatingWebhookConfiguration",
    "apiextensions.k8s.io/v1": "CustomResourceDefinition",
    "apiregistration.k8s.io/v1": "APIService",
    "apps/v1": "DaemonSet Deployment ReplicaSet StatefulSet",
    "autoscaling/v1": "HorizontalPodAutoscaler",
    "autoscaling/v2": "HorizontalPodAutoscaler",
    "batch/v1": "CronJob Job",
    "discovery.k8s.io/v1": "EndpointSlice",
    "networking.k8s.io/v1": "Ingress IngressClass NetworkPolicy",
    "policy/v1": "PodDisruptionBudget",
    "rbac.authorization.k8s.io/v1": "ClusterRole ClusterRoleBinding Role RoleBinding",
    "scheduling.k8s.io/v1": "PriorityClass",
    "storage.k8s.io/v1": "CSIDriver StorageClass",
    "elbv2.k8s.aws/v1beta1": "IngressClassParams TargetGroupBinding",
    "gateway.k8s.aws/v1beta1": "ListenerRuleConfiguration LoadBalancerConfiguration TargetGroupConfiguration",
    "gateway.networking.k8s.io/v1": "Gateway GatewayClass GRPCRoute HTTPRoute",
    "gateway.networking.k8s.io/v1beta1": "Gateway GatewayClass HTTPRoute ReferenceGrant",
}
_API_VERSIONS = [*_KINDS, *(f"{version}/{kind}" for version, kinds in _KINDS.items() for kind in kinds.split())]
# The files that helm itself reads. Any other counts only if a template reads it.
_OWN_FILES = re.compile(
    r"chart/(charts/[^/]+/)*((Chart|requirements)\.(yaml|lock)|values\.(yaml|schema\.json)|\.helmignore"
    r"|(templates|crds)/.*|charts/[^/]+\.tgz)",
    re.S,
)
_BAD_VALUES = re.compile(r"(?:failed to parse|cannot load) (values(?:-\d+)?\.yaml)")
MAKES_A_FRONT = re.compile(rb"kind:\s*[\"']?(Ingress|Gateway|\w+Route|TargetGroupBinding)\b")

Files = dict[str, Path | bytes]


@dataclass
class Release:
    name: str
    namespace: str
    values: list[Path | bytes] = field(default_factory=list)  # the later win
    settings: list[tuple[str, str, str | Path]] = field(default_factory=list)  # flag, key, and value or file
    api_versions: Sequence[str] = ()
    kubernetes_version: str = ""
    without_own_values: bool = False


def as_values(values: Json) -> bytes:
    return json.dumps(values, ensure_ascii=False).encode(errors="replace")


def dependencies_of(chart: Path) -> object:
    """Returns what a chart says that it depends on, or None if that cannot be read."""
    try:
        return next(iter(read_documents(read_file(str(chart / CHART)))))["dependencies"]
    except (Unreadable, StopIteration, TypeError, KeyError):
        return None


def chart_from_elsewhere(job: Job, name: str, version: str, repository: str, alias: str = "") -> Path:
    """Returns the copy that --chart gives. It stands for one version only, so the version may not change unseen."""
    charts = job.options.charts
    keys = (key for known_as in (alias, name) for key in (f"{known_as}@{version}", known_as))
    key = next((key for key in keys if key in charts), None)
    if key is None:
        raise Elsewhere(0, f"the chart {name} is not in these files", f"Give a copy with --chart {name}=PATH")
    path = job.locate(charts[key])
    has = text_at(job.settings(path / CHART), "version") if path.is_dir() else path.stem.removeprefix(f"{name}-")
    is_exact = key.endswith(f"@{version}") or has.removeprefix("v") == version.removeprefix("v")
    assumption = "" if is_exact else f"the chart that --chart gives stands for {name} {version or '(the latest)'}"
    remedy = f"Give the old and the new chart, each with --chart {name}@VERSION=PATH"
    job.assume("the version of its chart", [repository, name, None if is_exact else version], assumption, remedy)
    return path


def render_chart(job: Job, chart: Path, release: Release, *, has_values: bool = True) -> bytes:
    """`has_values` is false if nobody has said what values the chart is deployed with."""
    files: Files = {}
    absent: dict[str, Elsewhere] = {}
    chart = job.locate(chart)
    is_packed = os.path.isfile(chart)
    if is_packed:
        files["chart.tgz"] = job.file(chart)
    else:
        _gather(job, chart, "chart", files, absent)
    if release.without_own_values:
        files.pop("chart/values.yaml", None)
    if sum(file.stat().st_size for file in files.values() if isinstance(file, Path)) > _MOST_BYTES:
        raise Unreadable(0, f"the chart is larger than {_MOST_BYTES >> 20} MiB", "Move what is no part of it out")
    command = ["helm", "template", _release_name(release), "./chart.tgz" if is_packed else "./chart"]
    command += _flags(release, files)
    try:
        output = job.render(command, files)
    except Unreadable as error:
        raise _cause_of(error, job, files, absent) from None
    certain = {file for name, file in files.items() if not name.startswith("chart/") or _OWN_FILES.fullmatch(name)}
    for name, file in files.items():
        if isinstance(file, Path) and file not in certain:
            links = job.tree.behind(chart / name.removeprefix("chart/"))
            job.doubtful |= dict.fromkeys({file, *links}, partial(_is_read, job, command, files, name))
        elif isinstance(file, Path) and "/templates/" in name:
            job.doubtful[file] = partial(_is_in_sight, file, name, output, has_values)
    return output


def _cause_of(error: Unreadable, job: Job, files: Files, absent: dict[str, Elsewhere]) -> Unreadable:
    """Returns what to tell the user, since helm's message speaks of our copies."""
    if isinstance(error, Missing):
        return error
    named = _BAD_VALUES.search(error.wrong)
    if named and isinstance(culprit := files.get(named[1]) or files.get(f"chart/{named[1]}"), Path):
        try:
            job.settings(culprit)
        except Unreadable as cause:
            return cause
    # A chart can also fail for want of a template that an absent dependency defines.
    needed = [lack for place, lack in absent.items() if f"{place} is needed" in error.wrong]
    return next(iter(needed or absent.values()), error)


def _release_name(release: Release) -> str:
    name = with_words(release.name)
    if not re.fullmatch(r"[a-z0-9]([-a-z0-9.]{0,51}[a-z0-9])?", name):
        wrong = f"{name[:80]!r} is no name for a Helm release"
        raise Unreadable(0, wrong, "Use up to 53 lower-case letters, digits, dots and hyphens")
    return name


def _flags(release: Release, files: Files) -> list[str]:
    """Returns helm's flags, and adds the files that they name. No user's text becomes a flag, a path or a URL."""
    flags = [
        f"--namespace={with_words(release.namespace)}",
        f"--kube-version={release.kubernetes_version or KUBERNETES_VERSION}",
        f"--api-versions={','.join([*_API_VERSIONS, *release.api_versions])}",
        "--skip-tests",
        "--skip-schema-validation",  # a schema may refer to others by URL, and helm would fetch them
    ]
    for number, values in enumerate(release.values):
        files[name := f"values-{number}.yaml"] = values
        flags.append(f"--values={name}")
    for number, (flag, key, value) in enumerate(release.settings):
        if isinstance(value, Path):
            if re.search("[,=]", key):
                raise Unreadable(0, f"the parameter {key!r} has a comma or an equals sign", "Correct its name")
            files[f"file-{number}"], value = value, f"file-{number}"
        flags.append(f"{flag}={key}={value}")
    return flags


def _gather(job: Job, folder: Path, place: str, files: Files, absent: dict[str, Elsewhere]) -> None:
    """Adds a chart's files, and those of the dependencies that `helm dependency build` would put into it.

    A dependency from elsewhere that values can switch off gets a stub, and is recorded in `absent` by its place.
    """
    if sum(name.endswith(f"/{CHART}") for name in files) > _MOST_CHARTS or place.count("/charts/") > 16:
        raise Unreadable(0, "the chart's dependencies form a circle, or are too many", "Correct Chart.yaml")
    job.folders.add(folder)
    declared = mappings_at(job.settings(folder / CHART), "dependencies")
    if os.path.isfile(folder / "requirements.yaml"):
        declared += mappings_at(job.settings(folder / "requirements.yaml"), "dependencies")
    own = {str(path.relative_to(folder)): path for path in job.tree.files_under(folder, with_unlisted=True)}
    job.inputs.update(*map(job.tree.behind, own.values()))
    for number, dependency in enumerate(declared):
        name, version, repository = (text_at(dependency, key) for key in ("name", "version", "repository"))
        its_place = f"{place}/charts/dependency-{number}"
        copies = [file for file in own if re.match(rf"charts/{re.escape(name)}(/|-v?\d[^/]*\.tgz$)", file)]
        if repository.startswith("file://"):
            source = job.locate(folder / repository.removeprefix("file://"))
            if source.parent == folder / "charts":
                continue
            own = {file: path for file, path in own.items() if file not in copies}  # they may be stale
        elif copies or not repository:
            continue
        else:
            try:
                source = chart_from_elsewhere(job, name, version, repository)
            except Elsewhere as error:
                if not (dependency.get("condition") or dependency.get("tags")):
                    raise
                files |= _stub(its_place, name, version)
                absent[its_place] = error
                continue
        if source.is_file():
            files[f"{place}/charts/{number}.tgz"] = source
        else:
            _gather(job, source, its_place, files, absent)
    files.update({f"{place}/{name}": job.file(path) for name, path in own.items()})


def _stub(place: str, name: str, versions: str) -> Files:
    """Returns a chart that fails if it is switched on. Helm heeds a condition only if the version is in the range."""
    lowest = ".".join([*re.findall(r"\d+", versions.partition(" <")[0]), "0", "0", "0"][:3])
    return {
        f"{place}/{CHART}": as_values({"apiVersion": "v2", "name": name, "version": lowest}),
        f"{place}/templates/stub.yaml": f'{{{{ fail "{place} is needed" }}}}'.encode(),
    }


def _is_in_sight(template: Path, name: str, output: bytes, has_values: bool) -> bool:
    """A template for an Ingress that prints nothing may be switched on by values kept elsewhere, or by the cluster."""
    text = template.read_bytes()
    end_of_source = name[name.index("/templates/") :] + "\n"  # helm prints each template's name above its output
    if end_of_source.encode(errors="replace") in output or template.name.startswith("_"):
        return True
    return not MAKES_A_FRONT.search(text) or (has_values and b"lookup" not in text)


def _is_read(job: Job, command: list[str], files: Files, name: str) -> bool:
    """Returns whether a template reads the file: whether the chart comes out otherwise without it."""
    templates = (file for place, file in files.items() if "/templates/" in place and isinstance(file, Path))
    if not any(b".Files" in template.read_bytes() for template in templates):
        return False
    try:
        lacking = job.render(command, {place: file for place, file in files.items() if place != name}).splitlines()
        whole = job.render(command, files).splitlines()
        if lacking == whole:
            return False
        again = job.workshop.run_on(command, files).splitlines()  # shows which lines are random
    except Unreadable:
        return True
    return len(lacking) != len(whole) or any(a == b != c for a, b, c in zip(whole, again, lacking, strict=False))
