"""The names of new resources. They hash what upstream hashes, so that either controller would choose the same."""

import hashlib
import re

from pkg.k8s.meta import split_key


def _plain(text: str) -> str:
    return re.sub("[^A-Za-z0-9]", "", text)


def resource_name(key: str, *hashed: object) -> str:
    """`key` is a namespace and a name, or the name of an Ingress group."""
    namespace, name = split_key(key)
    label = f"{_plain(namespace)[:8]}-{_plain(name)[:8]}" if namespace else _plain(name)[:17]
    return f"k8s-{label}-{hashlib.sha256(''.join(map(str, hashed)).encode()).hexdigest()[:10]}"
