"""Reads the API server's audit log, to tell what a user asked for and what was refused."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class ApiRequest:
    verb: str
    resource: str  # the plural, with any subresource: `pods/status`
    namespace: str | None
    name: str | None
    status: int
    uri: str

    @property
    def is_write(self) -> bool:
        return self.verb in ("create", "update", "patch", "delete", "deletecollection")


def write_policy(path: Path, unlogged_users: Sequence[str]) -> None:
    rules = [{"level": "None", "users": list(unlogged_users)}, {"level": "Metadata"}]
    policy = {"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"], "rules": rules}
    path.write_text(json.dumps(policy))


def read(log: Path, user: str) -> list[ApiRequest]:
    requests = {}
    # What follows the last newline is still being written.
    for line in log.read_bytes().split(b"\n")[:-1]:
        if user.encode() not in line or (event := json.loads(line))["user"].get("username") != user:
            continue
        target = event.get("objectRef", {})
        # A watch is logged when it starts and again when it ends.
        requests[event["auditID"]] = ApiRequest(
            verb=event["verb"],
            resource="/".join(target[key] for key in ("resource", "subresource") if key in target),
            namespace=target.get("namespace"),
            name=target.get("name"),
            status=event.get("responseStatus", {}).get("code", 0),
            uri=event["requestURI"],
        )
    return list(requests.values())
