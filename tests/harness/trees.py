"""Repositories as teams keep them, and what reading a change to one gives."""

from dataclasses import dataclass

import yaml

from pkg.tools.repository.reading import Request, read_repository
from tests.harness.cli import as_yaml
from tests.harness.manifests import deployment, ingress, service

URL = "https://git.example.com/shop/deploy.git"


@dataclass
class Link:
    target: str


def write(folder, files):
    """A file is text, a mapping, a list of objects, a Link, or None if it is absent."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        if isinstance(content, Link):
            path.symlink_to(content.target)
        elif isinstance(content, list):
            path.write_text(as_yaml(*content))
        elif content is not None:
            path.write_text(content if isinstance(content, str) else yaml.safe_dump(content))
    return folder


def app(host="a.test", **keywords):
    return [service(), deployment(), ingress(host=host, **keywords)]


def chart(folder="charts/shop", host="{{ .Values.host }}", **about):
    template = f"{{{{ if .Values.host }}}}\n{as_yaml(ingress(host='HOST'))}{{{{ end }}}}\n".replace("HOST", host)
    return {
        f"{folder}/Chart.yaml": {"apiVersion": "v2", "name": "shop", "version": "1.0.0"} | about,
        f"{folder}/values.yaml": {"host": ""},
        f"{folder}/templates/ingress.yaml": template,
    }


def made(version, kind, name="shop", namespace="ops", **spec):
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name, "namespace": namespace}, "spec": spec}


def application(path="charts/shop", name="shop", *, sources=None, to=None, **source):
    given = {"sources": sources} if sources else {"source": {"repoURL": URL, "path": path} | source}
    return made("argoproj.io/v1alpha1", "Application", name, destination={"namespace": "shop"} | (to or {}), **given)


def application_set(generator, path="{{path}}", **spec):
    template = application(path, path.replace("/", "-"))
    template = {key: template[key] for key in ("metadata", "spec")}
    return made("argoproj.io/v1alpha1", "ApplicationSet", generators=[generator], template=template, **spec)


def flux_kustomization(path, name="apps", **spec):
    source = {"kind": "GitRepository", "name": "flux-system"}
    return made("kustomize.toolkit.fluxcd.io/v1", "Kustomization", name, path=path, sourceRef=source, **spec)


def helm_release(name="./charts/shop", version="", **spec):
    kind = "GitRepository" if "/" in name else "HelmRepository"
    settings = {"chart": name, "version": version, "sourceRef": {"kind": kind, "name": "flux-system"}}
    return made("helm.toolkit.fluxcd.io/v2", "HelmRelease", chart={"spec": settings}, **spec)


def config_map(name, data, kind="ConfigMap"):
    field = "data" if kind == "ConfigMap" else "stringData"
    return {"kind": kind, "metadata": {"name": name, "namespace": "ops"}, field: data}


class Reading:
    def __init__(self, request):
        self.repository = repository = read_repository(request)
        everything = [repository.remarks, *(environment.remarks for environment in repository.environments)]
        findings = [finding for remarks in everything for finding in remarks.findings if finding.problem.blocking]
        findings += [finding for remarks in everything for finding in remarks.unseen]
        # Why a gate would fail with 1, or nothing.
        self.stops = "\n".join(f"{finding.file}: {finding.problem}" for finding in findings)
        self.assumed = "\n".join(text for remarks in everything for text in remarks.assumptions)

    def hosts(self, side="new"):
        """By environment: each Ingress as namespace/host."""
        return {
            environment.name: sorted(
                f"{ref.key.partition('/')[0]}/{manifest.body['spec']['rules'][0].get('host')}"
                for ref, manifest in getattr(environment, side).objects.items()
                if ref.kind == "Ingress"
            )
            for environment in self.repository.environments
        }


def read(folder, files, **options):
    return Reading(Request([str(write(folder, files))], **options))


def edit(folder, files, edits, under="", **options):
    """Reads the change from some files to the same with edits."""
    old, new = write(folder / "old", files), write(folder / "new", files | edits)
    return Reading(Request([str(new / under)], [str(old / under)], **options))
