"""A stand-in scheduler and kubelet. Pods get a node, an address and conditions, but nothing runs."""

import contextlib
import heapq
import json
import math
import queue
import threading
import time
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Protocol, Self

import urllib3

from tests.harness.admin_api import ApiError, Json
from tests.harness.control_plane import ControlPlane

# A pod with this label set to "true" is left to the test.
MANUAL_LABEL = "sandbox.lbc/manual"
# A pod with this annotation set to "false" fails its readiness probe.
READY_ANNOTATION = "sandbox.lbc/ready"

_RETRY_SECONDS = 0.2
_Ports = set[tuple[int, str]]


class Machine(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def zone(self) -> str: ...
    @property
    def provider_id(self) -> str: ...
    @property
    def ip(self) -> str: ...


class Cloud(Protocol):
    """What the kubelet needs of a `Sandbox`, which it does not import."""

    @property
    def nodes(self) -> Sequence[Machine]: ...
    def assign_pod_ip(self, node_name: str) -> str: ...


class Kubelet:
    """Runs between `start()` and `stop()`, or as a context manager. Its times are `time.monotonic()`'s."""

    def __init__(
        self,
        plane: ControlPlane,
        cloud: Cloud,
        *,
        time_scale: float = 1.0,
        assign_ip: Callable[[str], str] | None = None,
    ) -> None:
        # Real seconds for each second of a `preStop` sleep.
        self.time_scale = time_scale
        self.assign_ip = assign_ip or cloud.assign_pod_ip
        # When each address stopped answering, or is due to.
        self.stopped_at: dict[str, float] = {}
        self.crashes: list[Exception] = []
        self._api = plane.api
        self._cloud = cloud
        self._listening: dict[str, tuple[str, _Ports]] = {}  # the name and ports of each pod that has run, by address
        self._pods: dict[str, Json] = {}
        self._addresses: dict[str, str] = {}
        self._exits: dict[str, float] = {}
        self._bound = 0
        self._events: queue.SimpleQueue[Json] = queue.SimpleQueue()
        self._due: list[tuple[float, str]] = []
        self._stopping = threading.Event()
        self._threads: list[threading.Thread] = []
        self._watch: urllib3.BaseHTTPResponse | None = None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        self.register_nodes()
        self._stopping.clear()
        self._threads = [
            threading.Thread(target=run, name="kubelet", daemon=True) for run in (self._follow, self._work)
        ]
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._events.put({"type": "STOP"})
        for thread in self._threads:
            while thread.is_alive():
                if self._watch:
                    with contextlib.suppress(OSError, ValueError, RuntimeError):  # it has ended by itself
                        self._watch.shutdown()
                thread.join(0.05)

    def is_alive(self, ip: str) -> bool:
        """Whether a pod would answer at this address now."""
        return ip in self._listening and time.monotonic() < self.stopped_at.get(ip, math.inf)

    def listens_at(self, ip: str, port: int, transport: str) -> str | None:
        """The name of the live pod at an address, if it listens on this port."""
        if not self.is_alive(ip):
            return None
        name, ports = self._listening[ip]
        return name if not ports or (port, transport) in ports else None

    def register_nodes(self) -> None:
        """Creates a ready Node for each of the cloud's. Call it again after adding one."""
        for node in self._cloud.nodes:
            labels = {"kubernetes.io/hostname": node.name, "topology.kubernetes.io/zone": node.zone}
            metadata = {"name": node.name, "labels": labels}
            self._api.apply({"kind": "Node", "metadata": metadata, "spec": {"providerID": node.provider_id}})
            addresses = [{"type": "InternalIP", "address": node.ip}]
            status = {"conditions": [_condition("Ready", True)], "addresses": addresses}
            self._api.patch("Node", None, node.name, {"status": status}, "status")

    def _follow(self) -> None:
        while not self._stopping.is_set():
            # However a watch ends, a new list makes up for it.
            with contextlib.suppress(ApiError, urllib3.exceptions.HTTPError, OSError, ValueError):
                listing = self._api.request("GET", "/api/v1/pods")
                self._events.put({"type": "LIST", "items": listing["items"]})
                version = listing["metadata"]["resourceVersion"]
                with self._api.stream(f"/api/v1/pods?watch=true&resourceVersion={version}") as self._watch:
                    for line in self._watch:
                        self._events.put(json.loads(line))
            self._stopping.wait(_RETRY_SECONDS)

    def _work(self) -> None:
        while not self._stopping.is_set():
            # Events first, so that a pod is synced in its latest state and only once.
            with contextlib.suppress(queue.Empty):
                wait = max(0, self._due[0][0] - time.monotonic()) if self._due else None
                self._take(self._events.get(timeout=wait))
                continue
            _, uid = heapq.heappop(self._due)
            try:
                if uid in self._pods:
                    self._sync(uid, self._pods[uid])
            except ApiError as error:
                # After a 404 or a 409 there is a newer event on its way.
                if error.status not in (404, 409):
                    self._sync_in(_RETRY_SECONDS, uid)
            except Exception as crash:
                self.crashes.append(crash)

    def _sync_in(self, seconds: float, uid: str) -> None:
        heapq.heappush(self._due, (time.monotonic() + seconds, uid))

    def _take(self, event: Json) -> None:
        if event["type"] == "LIST":
            for uid in self._pods.keys() - {pod["metadata"]["uid"] for pod in event["items"]}:
                self._forget(uid)
            for pod in event["items"]:
                self._note(pod)
        elif event["type"] in ("ADDED", "MODIFIED"):
            self._note(event["object"])
        elif event["type"] == "DELETED":
            self._forget(event["object"]["metadata"]["uid"])

    def _note(self, pod: Json) -> None:
        metadata, uid = pod["metadata"], pod["metadata"]["uid"]
        if metadata.get("labels", {}).get(MANUAL_LABEL) == "true":
            self._pods.pop(uid, None)
            return
        self._pods[uid] = pod
        if ip := pod["status"].get("podIP"):
            self._listening[self._addresses.setdefault(uid, ip)] = metadata["name"], _ports(pod)
        if "deletionTimestamp" in metadata and uid not in self._exits:
            answers_for, runs_for = _shutdown_seconds(pod)
            self._exits[uid] = time.monotonic() + runs_for * self.time_scale
            if uid in self._addresses:
                self.stopped_at[self._addresses[uid]] = time.monotonic() + answers_for * self.time_scale
        self._sync_in(0, uid)

    def _forget(self, uid: str) -> None:
        self._pods.pop(uid, None)
        self._exits.pop(uid, None)
        if ip := self._addresses.pop(uid, None):
            self.stopped_at[ip] = min(time.monotonic(), self.stopped_at.get(ip, math.inf))

    def _sync(self, uid: str, pod: Json) -> None:
        path = self._api.path("Pod", pod["metadata"]["namespace"], pod["metadata"]["name"])
        if uid in self._exits:
            if (left := self._exits[uid] - time.monotonic()) > 0:
                self._sync_in(left, uid)
            elif pod["metadata"].get("deletionGracePeriodSeconds"):
                self._api.request("DELETE", path, {"gracePeriodSeconds": 0, "preconditions": {"uid": uid}})
        elif not pod["spec"].get("nodeName"):
            self._schedule(uid, pod, path)
        elif pod["status"].get("phase") not in ("Succeeded", "Failed"):
            self._report(uid, pod)

    def _schedule(self, uid: str, pod: Json, path: str) -> None:
        ours = {node.name for node in self._cloud.nodes}
        names = [node["metadata"]["name"] for node in self._api.list("Node") if _fits(pod["spec"], node)]
        if not (names := [name for name in names if name in ours]):
            self._sync_in(_RETRY_SECONDS, uid)
            return
        target = {"kind": "Node", "name": names[self._bound % len(names)]}
        metadata = {"name": pod["metadata"]["name"], "uid": uid}
        self._api.request("POST", f"{path}/binding", {"metadata": metadata, "target": target})
        self._bound += 1

    def _report(self, uid: str, pod: Json) -> None:
        metadata, spec = pod["metadata"], pod["spec"]
        node = next((node for node in self._cloud.nodes if node.name == spec["nodeName"]), None)
        if node is None:
            return
        held = {item["type"]: item["status"] == "True" for item in pod["status"].get("conditions", [])}
        probed = metadata.get("annotations", {}).get(READY_ANNOTATION) != "false"
        gates_open = all(held.get(gate["conditionType"]) for gate in spec.get("readinessGates", []))
        wanted = {"Initialized": True, "ContainersReady": probed, "Ready": probed and gates_open}
        changed = [_condition(kind, value) for kind, value in wanted.items() if held.get(kind) != value]
        if not changed:
            return
        if uid not in self._addresses:
            ip = self._addresses[uid] = node.ip if spec.get("hostNetwork") else self.assign_ip(node.name)
            self._listening[ip] = metadata["name"], _ports(pod)
            self.stopped_at.pop(ip, None)
        running = {"ready": probed, "restartCount": 0, "imageID": "", "state": {"running": {}}}
        status = {
            "phase": "Running",
            "hostIP": node.ip,
            "podIP": self._addresses[uid],
            "podIPs": [{"ip": self._addresses[uid]}],
            "conditions": changed,
            "containerStatuses": [running | {"name": c["name"], "image": c["image"]} for c in spec["containers"]],
        }
        # The version makes sure that Ready is derived from the gates as they are.
        body = {"metadata": {"resourceVersion": metadata["resourceVersion"]}, "status": status}
        self._pods[uid] = self._api.patch("Pod", metadata["namespace"], metadata["name"], body, "status", "strategic")


def _condition(kind: str, value: bool) -> Json:
    return {"type": kind, "status": str(value), "lastTransitionTime": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"}


def _ports(pod: Json) -> _Ports:
    """Those that its containers declare, and a target control agent's. A pod with none listens on all."""
    containers = [*pod["spec"]["containers"], *pod["spec"].get("initContainers", [])]
    declared = (port for container in containers for port in container.get("ports", []))
    variables = (variable for container in containers for variable in container.get("env", []))
    agents = (variable["value"] for variable in variables if variable["name"] == "TARGET_CONTROL_DATA_ADDRESS")
    ports = {(port["containerPort"], port["protocol"].lower()) for port in declared}
    return ports | {(int(address.rpartition(":")[2]), "tcp") for address in agents}


def _fits(pod_spec: Json, node: Json) -> bool:
    tolerated = {toleration.get("key") for toleration in pod_spec.get("tolerations", [])}
    taints = {taint["key"] for taint in node["spec"].get("taints", []) if taint["effect"] != "PreferNoSchedule"}
    selected = pod_spec.get("nodeSelector", {}).items() <= node["metadata"].get("labels", {}).items()
    return selected and not node["spec"].get("unschedulable") and (None in tolerated or taints <= tolerated)


def _shutdown_seconds(pod: Json) -> tuple[int, int]:
    """How long a deleted pod still answers (until a container with a port exits), and how long it still runs."""
    grace, containers = pod["metadata"].get("deletionGracePeriodSeconds", 0), pod["spec"]["containers"]

    def sleep(container: Json) -> int:
        return int(min(grace, container.get("lifecycle", {}).get("preStop", {}).get("sleep", {}).get("seconds", 0)))

    serving = [container for container in containers if container.get("ports")] or containers
    return min(map(sleep, serving)), max(map(sleep, containers))
