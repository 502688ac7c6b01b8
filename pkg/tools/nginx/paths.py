"""Rules in the form of an Ingress: its `spec.rules`, and the annotations for what those cannot say."""

import json
from typing import Any

from pkg.annotations import alb
from pkg.ingress.conditions import rank_of
from pkg.k8s.meta import Json, split_key
from pkg.model.routing import HEADER, HOST, METHOD, PATH, SOURCE_IP, Condition, FixedResponse, Redirect, Transform
from pkg.tools.migrate.objects import compact
from pkg.tools.nginx.routes import Route
from pkg.tools.nginx.translation import AlbRule

_MOST_VALUES = 5
_CONFIGS = {
    HOST: "hostHeaderConfig",
    PATH: "pathPatternConfig",
    HEADER: "httpHeaderConfig",
    METHOD: "httpRequestMethodConfig",
    SOURCE_IP: "sourceIpConfig",
}
_USUAL_REDIRECT = Redirect("")


class Paths:
    """Collects the rules of one Ingress, in their order."""

    def __init__(self, service_names: set[str]) -> None:
        self.rules: list[Json] = []
        self.annotations: dict[str, str] = {}
        self._taken = set(service_names)
        self._names: dict[tuple[str, ...], str] = {}
        self._last: tuple[str, tuple[int, int]] | None = None

    def add(self, rule: AlbRule, host: str) -> None:
        """`host` goes into the spec if it is the rule's own. Any other goes into an annotation."""
        conditions = list(rule.route.conditions)
        if (own_host := Condition(HOST, (host,))) in conditions:
            conditions.remove(own_host)
        else:
            host = ""
        path, path_type = _path(rule.route)
        if path and rule.route.path:
            conditions.remove(rule.route.path)
        # The paths of one entry are sorted by their types and lengths, and entries keep their order.
        place = host, rank_of(path, path_type)
        if self._last is None or self._last[0] != host or place[1] < self._last[1]:
            self.rules.append(compact(host=host) | {"http": {"paths": []}})
        self._last = place
        backend = {"service": self._backend(rule, conditions)}
        self.rules[-1]["http"]["paths"].append(compact(path=path, pathType=path_type, backend=backend))

    def _backend(self, rule: AlbRule, conditions: list[Condition]) -> Json:
        route = rule.route
        if len(route.targets) == 1 and not conditions and not rule.transforms:
            backend = route.targets[0][0]
            return {
                "name": _name(backend.key),
                "port": {"name" if isinstance(backend.port, str) else "number": backend.port},
            }
        documents = _action(route), list(map(_condition, conditions)), list(map(_transform, rule.transforms))
        texts = tuple(json.dumps(document) if document else "" for document in documents)
        if texts not in self._names:
            name = self._names[texts] = self._new_name(route)
            keys = (annotation.key(name) for annotation in (alb.ACTION, alb.CONDITIONS, alb.TRANSFORMS))
            self.annotations |= {key: text for key, text in zip(keys, texts, strict=True) if text}
        return {"name": self._names[texts], "port": {"name": "use-annotation"}}

    def _new_name(self, route: Route) -> str:
        stem = "redirect"
        if route.targets:
            stem = "to-" + _name(route.targets[-1][0].key)[:40].rstrip("-")
        elif isinstance(route.answer, FixedResponse):
            stem = route.name or f"answer-{route.answer.status_code}"
        name, number = stem, 1
        while name in self._taken:
            name = f"{stem}-{(number := number + 1)}"
        self._taken.add(name)
        return name


def _name(key: str) -> str:
    return split_key(key)[1]


def _path(route: Route) -> tuple[str, str]:
    """Returns the path and its type. The path is empty if an annotation must have it, or if there is no room for it."""
    if route.path is None:
        count = sum(len(its.values) + len(its.regex_values) for its in route.conditions)
        return ("/", "Prefix") if count < _MOST_VALUES else ("", "ImplementationSpecific")
    values = route.path.values
    # The API server refuses these in the other types.
    is_plain = bool(values) and not any(odd in values[0] + "/" for odd in ("*", "//", "/./", "/../", "%2F"))
    if len(values) == 2 and is_plain:
        return values[0], "Prefix"
    if len(values) == 1 and values[0].startswith("/"):
        return values[0], "Exact" if is_plain or values[0] == "/" else "ImplementationSpecific"
    return "", "ImplementationSpecific"


def _action(route: Route) -> Json:
    answer = route.answer
    if isinstance(answer, FixedResponse):
        config = compact(
            statusCode=answer.status_code, contentType=answer.content_type, messageBody=answer.message_body
        )
        return {"type": "fixed-response", "fixedResponseConfig": config}
    if isinstance(answer, Redirect):
        parts = {name: getattr(answer, name) for name in ("protocol", "host", "port", "path", "query")}
        config = {name: value for name, value in parts.items() if value != getattr(_USUAL_REDIRECT, name)}
        return {"type": "redirect", "redirectConfig": config | {"statusCode": answer.status_code}}
    is_shared = len(route.targets) > 1
    groups = [
        {"serviceName": _name(backend.key), "servicePort": backend.port} | ({"weight": weight} if is_shared else {})
        for backend, weight in route.targets
    ]
    forward: dict[str, Any] = {"targetGroups": groups}
    if is_shared and route.options.sticky_seconds:
        forward["targetGroupStickinessConfig"] = {"enabled": True, "durationSeconds": route.options.sticky_seconds}
    return {"type": "forward", "forwardConfig": forward}


def _condition(condition: Condition) -> Json:
    config = compact(httpHeaderName=condition.header_name, values=condition.values, regexValues=condition.regex_values)
    return {"field": condition.field, _CONFIGS[condition.field]: config}


def _transform(transform: Transform) -> Json:
    rewrites = [{"regex": rewrite.regex, "replace": rewrite.replace} for rewrite in transform.rewrites]
    config = "urlRewriteConfig" if transform.type == "url-rewrite" else "hostHeaderRewriteConfig"
    return {"type": transform.type, config: {"rewrites": rewrites}}
