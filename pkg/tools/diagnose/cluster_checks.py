"""`lbc doctor`'s checks of the cluster: CRDs, permissions and webhooks."""

from collections.abc import Iterator, Sequence
from urllib.parse import urlsplit

import msgspec

from pkg.annotations import rollout_labels
from pkg.gateway.flavours import flavours
from pkg.k8s.core import NAMESPACE
from pkg.k8s.endpoints import endpoints_kind
from pkg.k8s.gateway import GATEWAY
from pkg.k8s.meta import Json, split_key
from pkg.tools.diagnose.steps import Step, broken, ok, unchecked, warning
from pkg.tools.plan.live import Cluster

_WRITES = (
    ("", "services", "patch"),
    ("", "services/status", "patch"),
    ("", "pods/status", "patch"),
    ("", "events", "create"),
    ("networking.k8s.io", "ingresses", "patch"),
    ("networking.k8s.io", "ingresses/status", "patch"),
    ("elbv2.k8s.aws", "targetgroupbindings", "create patch delete"),
    ("elbv2.k8s.aws", "targetgroupbindings/status", "patch"),
)


def crds(cluster: Cluster) -> Iterator[Step]:
    if cluster.missing:
        yield broken(
            f"The CRDs of {' and '.join(cluster.missing)} are missing", "kubectl apply --server-side -f config/crds"
        )
    else:
        yield ok("The CRDs of TargetGroupBinding and IngressClassParams are installed")
    for cache in cluster.caches:
        if not cache.readable and cache.kind.optional and cluster.client.serves(cache.kind):
            yield unchecked(f"the {cache.kind.plural}", "you may not list them", "Run this as a user who may")
            return
    if GATEWAY not in cluster.caches or not cluster.caches[GATEWAY].readable:
        return
    for flavour in flavours(cluster.options.settings):
        if missing := [kind.name for kind in flavour.needs if not cluster.caches[kind].readable]:
            yield warning(
                f"{flavour.controller} cannot read {', '.join(missing)}", "Install Gateway API v1.6 and config/crds"
            )
        else:
            yield ok(f"The CRDs that {flavour.controller} needs are installed")


def permissions(cluster: Cluster) -> Iterator[Step]:
    """Asks the API server whether the controller's ServiceAccount may do all that it needs to."""
    if cluster.deployment is None:
        why = "no controller's Deployment was found"
        yield unchecked(
            "the controller's permissions", why, "Install the chart, or run this as a user who may list Deployments"
        )
        return
    namespace, options = cluster.deployment["metadata"]["namespace"], cluster.options
    account = cluster.deployment["spec"]["template"]["spec"].get("serviceAccountName", "default")
    user = f"system:serviceaccount:{namespace}:{account}"
    watched = {"namespace": options.settings.watch_namespace}
    state = {"namespace": options.tuning.state_namespace}
    reads = [
        (cache.kind.api_version.rpartition("/")[0], cache.kind.plural, "list watch")
        for cache in cluster.caches
        if cache.readable
    ]
    needs = [(*need, watched) for need in (*reads, *_WRITES)] + [("", "configmaps", "get create update delete", state)]
    if options.lease:
        needs.append(("coordination.k8s.io", "leases", "get update", state | {"name": options.lease}))
    denied = []
    for group, resource, verbs, scope in needs:
        name, _, subresource = resource.partition("/")
        for verb in verbs.split():
            asked = {"group": group, "resource": name, "subresource": subresource, "verb": verb} | scope
            groups = ["system:authenticated", "system:serviceaccounts", f"system:serviceaccounts:{namespace}"]
            review = {"spec": {"user": user, "groups": groups, "resourceAttributes": asked}}
            answer = cluster.client.request("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", review)
            if not msgspec.json.decode(answer)["status"]["allowed"]:
                denied.append(f"{verb} {resource}")
    if denied:
        yield broken(f"{user} may not {', '.join(denied)}", "Apply the chart's roles")
    else:
        yield ok(f"{user} has its permissions")


def _entries(cluster: Cluster) -> list[Json]:
    """Returns the entries that the cluster's webhook configurations have for this controller."""
    entries = []
    for kind in ("mutating", "validating"):
        listed = cluster.client.request("GET", f"/apis/admissionregistration.k8s.io/v1/{kind}webhookconfigurations")
        for configuration in msgspec.json.decode(listed)["items"]:
            entries += [hook for hook in configuration.get("webhooks") or () if hook["name"].endswith("elbv2.k8s.aws")]
    return entries


def _path(hook: Json) -> str:
    config = hook["clientConfig"]
    return str(config.get("service", {}).get("path") or urlsplit(config.get("url", "")).path)


def _only_labelled_namespaces_get_gates(hooks: Sequence[Json]) -> bool:
    """Whether the pod webhook is sent pods as upstream's chart sends them: only by a label on their namespace."""
    selectors = [hook.get("namespaceSelector") or {} for hook in hooks if _path(hook) == "/mutate-v1-pod"]
    needs_label = {"key": rollout_labels.GATE_LABEL, "operator": "In", "values": [rollout_labels.ENABLED]}
    is_for_default = {"key": rollout_labels.GATE_LABEL, "operator": "NotIn", "values": ["enabled", "disabled"]}
    expressions = [expression for selector in selectors for expression in selector.get("matchExpressions", ())]
    return needs_label in expressions and is_for_default not in expressions


def webhooks(cluster: Cluster, required_paths: Sequence[str]) -> Iterator[Step]:
    hooks = _entries(cluster)
    entries = {_path(hook): hook for hook in hooks}
    steps = []
    if missing := [path for path in required_paths if path not in entries]:
        steps.append(
            warning(f"No webhook is registered for {', '.join(missing)}", "Apply the chart's webhook configurations")
        )
    if bare := [path for path, hook in entries.items() if not hook["clientConfig"].get("caBundle")]:
        steps.append(
            broken(f"The webhooks {', '.join(bare)} have no CA bundle", "See the controller's log, or cert-manager's")
        )
    services = {
        "{namespace}/{name}".format(**service)
        for hook in entries.values()
        if (service := hook["clientConfig"].get("service"))
    }
    endpoints = cluster.caches[endpoints_kind(cluster.options.settings.enable_endpoint_slices)]
    for key in sorted(services):
        if cluster.options.settings.watch_namespace not in ("", split_key(key)[0]):
            steps.append(
                unchecked(f"the webhooks' Service {key}", "it is outside --watch-namespace", "See its endpoints")
            )
        elif not any(
            endpoint.ready
            for endpoint_slice in endpoints.find("service", key)
            for subset in endpoint_slice.subsets
            for endpoint in subset.endpoints
        ):
            steps.append(
                broken(
                    f"The webhooks' Service {key} has no ready endpoint", "See why the controller's pods are not ready"
                )
            )
    if _only_labelled_namespaces_get_gates(hooks):
        wrong = f"Only namespaces with {rollout_labels.GATE_LABEL}=enabled get readiness gates and safe termination"
        steps.append(warning(wrong, "Apply lbc's chart or Kustomize base, which need no label"))
    for namespace in cluster.caches[NAMESPACE].all():
        steps += [warning(mistake.wrong, mistake.remedy) for mistake in rollout_labels.mistakes(namespace)]
    yield from steps or [ok("The webhooks are registered")]
