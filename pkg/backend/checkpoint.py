"""Upstream's checkpoint: an annotation on a binding, with a digest of the targets that it last gave the group.

While the digest matches, upstream does not look at the group. So the checkpoint must go before we change a target, or
a returning upstream could skip the binding. And a match shows that no pod has come or gone since upstream finished.
"""

import base64
import hashlib
from collections.abc import Mapping

from pkg.backend.resolver import Backend
from pkg.k8s.bindings import CHECKPOINT_ANNOTATION, Binding
from pkg.k8s.meta import seconds_of
from pkg.model.stack import Target

REMOVAL: dict[str, str | None] = {CHECKPOINT_ANNOTATION: None, f"{CHECKPOINT_ANNOTATION}-timestamp": None}


def matches(binding: Binding, backends: Mapping[Target, Backend], server_ids: Mapping[Target, str]) -> bool:
    """Whether the checkpoint was written for exactly these pods or nodes.

    It is `TARGETS/SPEC`. TARGETS is the unpadded URL-safe base64 of the SHA-256 of a sorted list, joined by commas, of
    `id:port[:serverId]:creation time in milliseconds`.
    """
    entries = []
    for target, backend in backends.items():
        pod_or_node = backend.pod or backend.node
        created_at = seconds_of(pod_or_node.metadata.creation_timestamp) if pod_or_node else 0
        server_id = f":{server_ids[target]}" if target in server_ids else ""
        entries.append(f"{target.id}:{target.port}{server_id}:{int(created_at * 1000)}")
    digest = hashlib.sha256(",".join(sorted(entries)).encode()).digest()
    stored, _, _ = binding.metadata.annotations.get(CHECKPOINT_ANNOTATION, "").partition("/")
    return stored == base64.urlsafe_b64encode(digest).decode().rstrip("=")
