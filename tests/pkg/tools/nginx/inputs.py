"""Manifests for ingress-nginx, and their migration."""

import json
from functools import cached_property

from pkg.model.settings import Settings
from pkg.model.stack import reference
from pkg.model.traffic import TrafficModel
from pkg.tools.manifests.reading import manifests_of
from pkg.tools.nginx.migration import Choice, NginxMigration
from pkg.tools.nginx.report import report_lines
from pkg.tools.plan.routing import parse_request
from tests.harness.cli import as_yaml
from tests.harness.manifests import ALB, NLB, backend

NGINX = "nginx.ingress.kubernetes.io/"
HOST = "shop.example.com"


def nginx_ingress(
    name, path="/", path_type="Prefix", *, host=HOST, tls=False, to=None, namespace="shop", **annotations
):
    """Its backend has its name. `use_regex="true"` becomes nginx's annotation, and a key with a slash stays."""
    annotations = {key if "/" in key else NGINX + key.replace("_", "-"): value for key, value in annotations.items()}
    rule = {"http": {"paths": [{"path": path, "pathType": path_type, "backend": backend(to or name)}]}}
    spec = {"ingressClassName": "nginx", "rules": [rule | ({"host": host} if host else {})]}
    spec |= {"tls": [{"hosts": [host], "secretName": f"{name}-tls"}]} if tls else {}
    metadata = {"name": name, "namespace": namespace, "annotations": annotations}
    return {"apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "metadata": metadata, "spec": spec}


def config_map(**data):
    metadata = {"name": "ingress-nginx-controller", "namespace": "ingress-nginx"}
    return {"kind": "ConfigMap", "metadata": metadata, "data": {key.replace("_", "-"): data[key] for key in data}}


def own_service(name="ingress-nginx-controller", annotations=None, **spec):
    annotations = {NLB + key: value for key, value in (annotations or {}).items()}
    metadata = {"name": name, "namespace": "ingress-nginx", "annotations": annotations}
    spec = {"type": "LoadBalancer", "selector": {"app": name}, "ports": [{"port": 80}]} | spec
    return {"kind": "Service", "metadata": metadata, "spec": spec}


def workload(name, namespace="shop", **container):
    template = {
        "metadata": {"labels": {"app": name}},
        "spec": {"containers": [{"name": "app", "image": "app"} | container]},
    }
    spec = {"selector": {"matchLabels": {"app": name}}, "template": template}
    return {"kind": "Deployment", "metadata": {"name": name, "namespace": namespace}, "spec": spec}


def in_namespace(obj, namespace="shop"):
    return obj | {"metadata": obj["metadata"] | {"namespace": namespace}}


class Migrated(NginxMigration):
    def __init__(self, *objects, choice=None, quotas=None, **settings):
        manifests = manifests_of("input", as_yaml(*json.loads(json.dumps(objects))).encode())
        assert not manifests.findings
        super().__init__(manifests, Settings("demo", "", **settings), choice or Choice(), quotas or {})

    @cached_property
    def report(self):
        return "\n".join(report_lines(self))

    def answers(self, url, source="203.0.113.9", method="GET", **headers):
        """What each of the ALBs does with the request, where it does more than answer 404."""
        request = parse_request(url, method, [(key.replace("_", "-"), headers[key]) for key in headers], source)
        hops = []
        for packed in self.groups:
            names = {reference(its.id): its.binding.spec.service_ref.name for its in packed.stack.target_groups}
            hops.append(TrafficModel(packed.stack, name_of=names.get).hop(request))
        return [str(hop) for hop in hops if not hop.refused and hop.status != 404]

    def answer(self, *request, **more):
        (answer,) = self.answers(*request, **more) or ["404"]
        return answer

    def annotations(self, name):
        (ingress,) = (ingress for ingress in self.objects if ingress["metadata"]["name"] == name)
        return {key.removeprefix(ALB): value for key, value in ingress["metadata"]["annotations"].items()}

    @property
    def errors(self):
        return [str(problem) for problem in self.problems if problem.blocking]

    @property
    def verdicts(self):
        return {ref.name: outcome.verdict for ref, outcome in self.outcomes.items()}
