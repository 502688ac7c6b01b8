"""Judges whether the cluster, and a controller's view of it, have come to rest."""

from tests.harness.kubelet import MANUAL_LABEL, READY_ANNOTATION


def versions(api, app):
    """The version of every object that the controller should have cached, and those objects by kind."""
    namespace = app.options.settings.watch_namespace
    served = {informer.kind for informer in app.informers if informer.served}
    listed = {kind: api.request("GET", kind.path(namespace))["items"] for kind in served}
    found = {
        (kind.name, item["metadata"]["uid"]): item["metadata"]["resourceVersion"]
        for kind, items in listed.items()
        for item in items
    }
    return found, {kind.name: items for kind, items in listed.items()}


def cached_versions(app):
    return {
        (cache.kind.name, obj.metadata.uid): obj.metadata.resource_version
        for cache in app.caches
        for obj in cache.all()
    }


def cluster_lag(api, objects, namespace):
    """What the kubelet or the controller manager has yet to do, if anything."""
    pods = objects["Pod"]
    for pod in pods:
        if _awaits_kubelet(pod):
            return f"the kubelet has not handled the pod {pod['metadata']['name']}"
    for deployment in api.list("Deployment", namespace or None):
        template = deployment["spec"]["template"]
        own = _selected(pods, deployment, template["metadata"]["labels"])
        own = [pod for pod in own if pod["metadata"].get("ownerReferences") and not _deleting(pod)]
        unseen = deployment["status"].get("observedGeneration") != deployment["metadata"]["generation"]
        wanted, status = deployment["spec"]["replicas"], deployment["status"]
        # A rollout may rightly stall with too many pods, but not while all of them are ready.
        stalled = not all(_holds(pod, "Ready") for pod in own)
        if unseen or len(own) < wanted or not (stalled or len(own) == wanted == status.get("updatedReplicas", 0)):
            return f"the Deployment {deployment['metadata']['name']} is still changing"
    for service in objects["Service"] if "EndpointSlice" in objects else ():
        if _slices_lag(service, pods, objects):
            return f"the endpoints of {service['metadata']['name']} are behind its pods"
    return None


def _deleting(obj):
    return "deletionTimestamp" in obj["metadata"]


def _holds(pod, condition):
    return any(item["type"] == condition and item["status"] == "True" for item in pod["status"].get("conditions", []))


def _selected(objects, owner, labels):
    namespace = owner["metadata"]["namespace"]
    near = [obj for obj in objects if obj["metadata"]["namespace"] == namespace]
    return [obj for obj in near if labels.items() <= obj["metadata"].get("labels", {}).items()]


def _awaits_kubelet(pod):
    metadata, spec = pod["metadata"], pod["spec"]
    if metadata.get("labels", {}).get(MANUAL_LABEL) == "true" or pod["status"].get("phase") in ("Succeeded", "Failed"):
        return False
    if _deleting(pod):  # one with a preStop hook or a finalizer stays for a reason
        return not metadata.get("finalizers") and not any("lifecycle" in item for item in spec["containers"])
    probed = metadata.get("annotations", {}).get(READY_ANNOTATION) != "false"
    ready = probed and all(_holds(pod, gate["conditionType"]) for gate in spec.get("readinessGates", []))
    return "podIP" not in pod["status"] or (_holds(pod, "ContainersReady"), _holds(pod, "Ready")) != (probed, ready)


def _slices_lag(service, pods, objects):
    spec = service["spec"]
    if not spec.get("selector") or _deleting(service) or spec.get("type") == "ExternalName":
        return False
    nodes = {node["metadata"]["name"] for node in objects["Node"]}
    wanted = {
        (pod["metadata"]["uid"], _holds(pod, "Ready"), _deleting(pod))
        for pod in _selected(pods, service, spec["selector"])
        if (ip := pod["status"].get("podIP"))
        and ("IPv6" if ":" in ip else "IPv4") in spec["ipFamilies"]
        and pod["spec"].get("nodeName") in nodes
        and pod["status"].get("phase") not in ("Succeeded", "Failed")
    }
    labels = {
        "kubernetes.io/service-name": service["metadata"]["name"],
        "endpointslice.kubernetes.io/managed-by": "endpointslice-controller.k8s.io",
    }
    listed = {
        (endpoint["targetRef"]["uid"], endpoint["conditions"]["serving"], endpoint["conditions"]["terminating"])
        for found in _selected(objects["EndpointSlice"], service, labels)
        for endpoint in found.get("endpoints") or []
    }
    return wanted != listed
