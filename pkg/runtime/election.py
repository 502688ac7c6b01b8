"""Leader election on a Lease, compatible with client-go's. The Lease is polled: upstream's RBAC allows no watch."""

import socket
import threading
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Protocol

import msgspec

from pkg.k8s.api import ApiError
from pkg.k8s.client import Client
from pkg.k8s.meta import Json
from pkg.k8s.names import ObjectName
from pkg.runtime.clock import Clock
from pkg.runtime.fence import Fence
from pkg.runtime.log import Log
from pkg.runtime.metrics import LEADER

log = Log("election")


@dataclass(frozen=True)
class LeaseTiming:
    duration: int = 15  # others wait this long after the last renewal that they saw
    writable: float = 10  # we start writes for this long after sending a renewal; the rest is for those in flight
    renew: float = 2
    poll: float = 0.5


class Leadership(Protocol):
    def stop(self) -> bool:
        """Returns whether all work has ended."""


class Election:
    def __init__(
        self,
        client: Client,
        namespace: str,
        name: str,
        lead: Callable[[Fence, bool], Leadership],
        clock: Clock,
        timing: LeaseTiming,
    ) -> None:
        """`lead` gets the fence, and whether this replica has stood by while another may have led."""
        self._client = client
        self._name = name
        self._lead = lead
        self._clock = clock
        self._timing = timing
        self._leases = f"/apis/coordination.k8s.io/v1/namespaces/{ObjectName(namespace, name).namespace}/leases"
        self.identity = f"{socket.gethostname()}_{uuid.uuid4()}"
        self._seen: Json | None = None
        self._seen_at = 0.0
        self._written: Json | None = None  # the Lease as our last claim left it, if that succeeded
        self._last_error = ""
        self._stopped = threading.Event()
        self.thread = threading.Thread(target=self._run, name="election", daemon=True)
        LEADER.labels(name).set(0)

    def start(self) -> None:
        self.thread.start()

    def stop(self) -> None:
        """End the term, if any, and release the Lease."""
        self._stopped.set()
        if self.thread.is_alive():
            self.thread.join(8)

    def _run(self) -> None:
        stood_by = False
        while not self._stopped.is_set():
            sent = self._clock.monotonic()
            if self._claim():
                self._lead_until_lost(Fence(self._clock, sent + self._timing.writable), stood_by)
            stood_by = True
            self._stopped.wait(self._timing.poll)

    def _lead_until_lost(self, fence: Fence, stood_by: bool) -> None:
        log.info("became the leader", identity=self.identity)
        LEADER.labels(self._name).set(1)
        leadership = self._lead(fence, stood_by)
        while not self._stopped.wait(self._timing.renew) and fence.open:
            sent = self._clock.monotonic()
            renewed = self._claim()
            if renewed is False or not fence.open:
                break
            if renewed:
                fence.extend(sent + self._timing.writable)
        fence.close()
        LEADER.labels(self._name).set(0)
        quiet = leadership.stop()
        log.info("no longer the leader", identity=self.identity)
        if self._stopped.is_set() and quiet:  # with a write still in flight, the successor must wait the lease out
            self._release()

    def _request(self, method: str, body: Json | None = None) -> Json:
        path = self._leases if method == "POST" else f"{self._leases}/{self._name}"
        lease: Json = msgspec.json.decode(self._client.request(method, path, body, seconds=self._timing.writable / 4))
        return lease

    def _read(self) -> Json | None:
        try:
            return self._request("GET")
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    def _claim(self) -> bool | None:
        """Take or renew the Lease. False if another has it; None if we could not find out."""
        # A renewal needs no read first: the server refuses it if anybody has written since.
        written, self._written = self._written, None
        try:
            lease = written or self._read()
            spec: Json = (lease or {}).get("spec", {})
            if spec != self._seen:
                # Expiry is judged by our own clock, from when we saw the change: clocks of nodes differ.
                self._seen, self._seen_at = spec, self._clock.monotonic()
            holder = spec.get("holderIdentity")
            expired = self._clock.monotonic() > self._seen_at + spec.get("leaseDurationSeconds", 0)
            if holder and holder != self.identity and not expired:
                return False
            now = datetime.fromtimestamp(self._clock.now(), UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
            ours: Json = {
                "holderIdentity": self.identity,
                "leaseDurationSeconds": self._timing.duration,
                "renewTime": now,
            }
            if holder != self.identity:
                ours |= {"acquireTime": now, "leaseTransitions": spec.get("leaseTransitions", -1) + 1}
            if lease:
                self._written = self._request("PUT", lease | {"spec": spec | ours})
            else:
                self._written = self._request("POST", {"metadata": {"name": self._name}, "spec": ours})
        except ApiError as error:
            if written and error.status in (404, 409):
                return self._claim()
            if error.status != 409 and str(error) != self._last_error:
                log.warning("cannot reach the lease", error=error)
            self._last_error = str(error)
            return None
        self._last_error = ""
        return True

    def _release(self) -> None:
        try:
            lease = self._read()
            if lease and lease["spec"].get("holderIdentity") == self.identity:
                self._request(
                    "PUT", lease | {"spec": lease["spec"] | {"holderIdentity": "", "leaseDurationSeconds": 1}}
                )
        except ApiError as error:
            log.warning("cannot release the lease", error=error)
