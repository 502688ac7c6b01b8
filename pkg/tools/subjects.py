"""What a user asks a command about: an object, an ARN, a host or DNS name, or a URL."""

import re
from dataclasses import dataclass
from urllib.parse import urlsplit

from pkg.k8s.core import SECRET
from pkg.k8s.gateway_settings import CONFIGURATIONS
from pkg.k8s.meta import Ref
from pkg.k8s.names import ObjectName
from pkg.k8s.pods import POD
from pkg.tools.directory import DIRECTORY_KINDS, plain_host

_KINDS = {
    name: kind for kind in (*DIRECTORY_KINDS, *CONFIGURATIONS, POD, SECRET) for name in (kind.name.lower(), kind.plural)
}
_SHORT = {"ing": "ingress", "svc": "service", "gtw": "gateway", "accelerator": "globalaccelerator"}
_SHORT |= dict.fromkeys(("binding", "tgb"), "targetgroupbinding")
_HOST = re.compile(r"[-\w*.]{1,255}")


@dataclass(frozen=True)
class Subject:
    """It has a `ref`, an `arn` or a `host`. A URL gives a host too."""

    ref: Ref | None = None
    arn: str = ""
    host: str = ""
    url: str = ""

    def __str__(self) -> str:
        return str(self.ref or self.arn or self.host)


def parse_subject(text: str, namespace: str) -> Subject:
    """Raises ValueError."""
    if text.startswith("arn:"):
        return Subject(arn=text)
    word, _, name = text.partition("/")
    if name and (kind := _KINDS.get(_SHORT.get(word.lower(), word.lower()))):
        given, _, name = name.rpartition("/")
        return Subject(ref=Ref(kind.name, str(ObjectName((given or namespace) if kind.namespaced else "", name))))
    url = text if "://" in text else f"http://{text}"
    host = urlsplit(url).hostname or ""
    if not _HOST.fullmatch(host) or ("." not in host and "://" not in text):
        raise ValueError(f"{text[:100]!r} is no URL, host, DNS name, ARN, or object such as ingress/web")
    return Subject(host=plain_host(host), url="" if text.lower() == host else url)
