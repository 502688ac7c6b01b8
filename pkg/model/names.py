"""The names of resources. New ones hash what upstream hashes, so that either controller would choose the same."""

import hashlib
import re

from pkg.k8s.meta import split_key


def resource_name(key: str, *hashed: object) -> str:
    """Returns a name such as `k8s-shop-web-4f9b1f5892`. `key` is a namespace and a name, or an Ingress group's name."""
    return name_stem(key) + hashlib.sha256("".join(map(str, hashed)).encode()).hexdigest()[:10]


def name_stem(key: str) -> str:
    """Returns the part of a generated name that comes before the hash."""
    namespace, name = split_key(key)
    if namespace:
        return f"k8s-{_alphanumeric(namespace)[:8]}-{_alphanumeric(name)[:8]}-"
    return f"k8s-{_alphanumeric(name)[:17]}-"


def name_in(group: str) -> str:
    """Returns the name in a target group's ARN. Any other text is returned as it is."""
    return group.partition(":targetgroup/")[2].partition("/")[0] or group


def _alphanumeric(text: str) -> str:
    return re.sub("[^A-Za-z0-9]", "", text)
