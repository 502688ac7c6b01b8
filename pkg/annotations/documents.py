"""The annotations that hold JSON. As with upstream, the case of a key does not matter, and null means absent."""

from collections.abc import Callable
from functools import cache
from typing import Any, Literal, TypeVar

import msgspec
from msgspec import field, inspect

from pkg.annotations.syntax import MOST_ITEMS, PORT, Syntax, plain, whole_number
from pkg.k8s.meta import Struct

V = TypeVar("V")
MOST_PORTS = 100  # twice AWS's default quota of listeners


def _require(condition: object, wrong: str) -> None:
    if not condition:
        raise ValueError(wrong)


def _fold(value: Any, shape: inspect.Type, unknown: list[str]) -> Any:
    """Spell the keys as `shape` does, and note those that it lacks."""
    if isinstance(shape, inspect.UnionType):
        shape = shape.types[0]
    if isinstance(shape, inspect.CollectionType) and isinstance(value, list | None):
        _require(len(value or ()) <= MOST_ITEMS, f"a list has more than {MOST_ITEMS} items")
        return [_fold(element, shape.item_type, unknown) for element in value or () if element is not None]
    if not (isinstance(shape, inspect.StructType) and isinstance(value, dict)):
        return value
    fields = {declared.encode_name.lower(): declared for declared in shape.fields}
    given = {key.lower(): nested for key, nested in value.items() if nested is not None}
    for key in _idle_blocks(shape.cls, given):
        del fields[key]
    unknown += [key for key, nested in value.items() if key.lower() not in fields and nested not in (None, {})]
    folded = {}
    for key, nested in given.items():
        if key in fields:
            folded[fields[key].encode_name] = _fold(nested, fields[key].type, unknown)
    return folded


def _idle_blocks(kind: type, given: dict[str, Any]) -> list[str]:
    """Returns the blocks that a document's `type` or `field` does not choose. They may contain anything."""
    selector, blocks = _CHOICES.get(kind, ("", {}))
    return [block.lower() for choice, block in blocks.items() if choice != given.get(selector)]


def document(kind: type[V], accepts: str, check: Callable[[V], object] = lambda value: None) -> Syntax[V]:
    shape = cache(lambda: inspect.type_info(kind))

    def read(text: str, unknown: list[str]) -> V:
        try:
            value = msgspec.convert(_fold(msgspec.json.decode(text), shape(), unknown), kind)
        except (msgspec.DecodeError, RecursionError) as error:
            raise ValueError(str(error).replace("`", "")) from None
        check(value)
        return value

    return Syntax(f"JSON such as `{accepts}`", read)


class Destination(Struct, frozen=True):
    target_group_arn: str | None = field(default=None, name="targetGroupARN")
    target_group_name: str | None = None
    service_name: str | None = None
    service_port: int | str | None = None
    weight: int | None = None
    decrypt: bool = False

    def __post_init__(self) -> None:
        by_group = self.target_group_arn or self.target_group_name
        _require(bool(by_group) != bool(self.service_name), "give either serviceName or a target group")
        _require(by_group or self.service_port is not None, "servicePort is missing")
        _require((self.target_group_arn or "arn:").startswith("arn:"), "targetGroupARN is no ARN")
        _require(0 <= (self.weight or 0) <= 999, "a weight is from 0 to 999")

    @property
    def port(self) -> int | str:
        port = self.service_port or 0
        return port if isinstance(port, int) else whole_number(port) or port


class Stickiness(Struct, frozen=True):
    enabled: bool = False
    duration_seconds: int | None = None


class ForwardConfig(Struct, frozen=True):
    target_groups: tuple[Destination, ...] = ()
    target_group_stickiness_config: Stickiness = Stickiness()
    base_service_weight: int | None = None

    def __post_init__(self) -> None:
        weighted = all(destination.weight is not None for destination in self.target_groups)
        _require(weighted or len(self.target_groups) == 1, "each of several target groups needs a weight")


class FixedResponseConfig(Struct, frozen=True):
    status_code: str
    content_type: str | None = None
    message_body: str | None = None


class RedirectConfig(Struct, frozen=True):
    status_code: Literal["HTTP_301", "HTTP_302"]
    protocol: str = "#{protocol}"
    host: str = "#{host}"
    port: str = "#{port}"
    path: str = "/#{path}"
    query: str = "#{query}"


class ActionDocument(Struct, frozen=True):
    type: Literal["forward", "redirect", "fixed-response"]
    target_group_arn: str | None = field(default=None, name="targetGroupARN")
    target_group_name: str | None = None
    forward_config: ForwardConfig | None = None
    redirect_config: RedirectConfig | None = None
    fixed_response_config: FixedResponseConfig | None = None

    def __post_init__(self) -> None:
        _require(self.type != "redirect" or self.redirect_config, "redirectConfig is missing")
        _require(self.type != "fixed-response" or self.fixed_response_config, "fixedResponseConfig is missing")
        if self.type == "forward":
            by_group = self.target_group_arn or self.target_group_name
            _require(bool(by_group) != bool(self.forward_config), "give either forwardConfig or a target group")

    @property
    def forward(self) -> ForwardConfig:
        return self.forward_config or ForwardConfig((Destination(self.target_group_arn, self.target_group_name),))


class Patterns(Struct, frozen=True):
    values: tuple[str, ...] = ()
    regex_values: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        _require(bool(self.values) != bool(self.regex_values), "give either values or regexValues")


class HeaderPatterns(Patterns, frozen=True):
    http_header_name: str = ""


class Values(Struct, frozen=True):
    values: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        _require(self.values, "values is empty")


class QueryValue(Struct, frozen=True):
    value: str = ""
    key: str | None = None


class QueryValues(Struct, frozen=True):
    values: tuple[QueryValue, ...] = ()

    def __post_init__(self) -> None:
        _require(self.values and all(pair.value for pair in self.values), "values, or a value in it, is empty")


_CONDITION_CONFIGS = {
    "host-header": "hostHeaderConfig",
    "path-pattern": "pathPatternConfig",
    "http-header": "httpHeaderConfig",
    "http-request-method": "httpRequestMethodConfig",
    "query-string": "queryStringConfig",
    "source-ip": "sourceIPConfig",
}


class ConditionDocument(Struct, frozen=True):
    field: str = ""
    host_header_config: Patterns | None = None
    path_pattern_config: Patterns | None = None
    http_header_config: HeaderPatterns | None = None
    http_request_method_config: Values | None = None
    query_string_config: QueryValues | None = None
    source_ip_config: Values | None = msgspec.field(default=None, name="sourceIPConfig")

    def __post_init__(self) -> None:
        _require(not self.known or self.config, f"{_CONDITION_CONFIGS.get(self.field)} is missing")

    @property
    def known(self) -> bool:
        return self.field in _CONDITION_CONFIGS

    @property
    def config(self) -> Patterns | Values | QueryValues:
        config: Patterns | Values | QueryValues = getattr(self, self.field.replace("-", "_") + "_config")
        return config


class RewriteDocument(Struct, frozen=True):
    regex: str
    replace: str = ""


class Rewrites(Struct, frozen=True):
    rewrites: tuple[RewriteDocument, ...] = ()


class TransformDocument(Struct, frozen=True):
    type: Literal["url-rewrite", "host-header-rewrite"]
    url_rewrite_config: Rewrites = Rewrites()
    host_header_rewrite_config: Rewrites = Rewrites()

    def __post_init__(self) -> None:
        _require(self.rewrites, f"the {self.type} has no rewrites")

    @property
    def rewrites(self) -> tuple[RewriteDocument, ...]:
        return (self.url_rewrite_config if self.type == "url-rewrite" else self.host_header_rewrite_config).rewrites


class OidcDocument(Struct, frozen=True):
    issuer: str
    authorization_endpoint: str
    token_endpoint: str
    user_info_endpoint: str
    secret_name: str
    authentication_request_extra_params: dict[str, str] = {}


class CognitoDocument(Struct, frozen=True):
    user_pool_arn: str = field(name="userPoolARN")
    user_pool_client_id: str = field(name="userPoolClientID")
    user_pool_domain: str
    authentication_request_extra_params: dict[str, str] = {}


class ClaimDocument(Struct, frozen=True):
    format: Literal["single-string", "string-array", "space-separated-values"]
    name: str
    values: tuple[str, ...]

    def __post_init__(self) -> None:
        _require(self.name and self.values, "a claim needs a name and values")


class JwtDocument(Struct, frozen=True):
    jwks_endpoint: str
    issuer: str
    additional_claims: tuple[ClaimDocument, ...] = ()

    def __post_init__(self) -> None:
        _require(self.jwks_endpoint and self.issuer, "jwksEndpoint or issuer is empty")


class MutualTlsDocument(Struct, frozen=True):
    port: int
    mode: Literal["off", "passthrough", "verify"]
    trust_store: str = ""
    ignore_client_certificate_expiry: bool | None = None
    advertise_trust_store_ca_names: Literal["on", "off"] | None = None

    def __post_init__(self) -> None:
        _require(1 <= self.port <= 65535, f"{self.port} is no port")
        options = self.trust_store or None, self.ignore_client_certificate_expiry, self.advertise_trust_store_ca_names
        _require(self.mode != "verify" or self.trust_store, "the mode verify needs a trustStore")
        _require(self.mode == "verify" or options == (None,) * 3, f"the mode {self.mode} takes no options")


_CHOICES: dict[type, tuple[str, dict[str, str]]] = {
    ActionDocument: (
        "type",
        {"forward": "forwardConfig", "redirect": "redirectConfig", "fixed-response": "fixedResponseConfig"},
    ),
    ConditionDocument: ("field", _CONDITION_CONFIGS),
    TransformDocument: ("type", {"url-rewrite": "urlRewriteConfig", "host-header-rewrite": "hostHeaderRewriteConfig"}),
}
_LISTEN_ENTRIES = document(tuple[dict[Literal["HTTP", "HTTPS"], int], ...], '[{"HTTP": 80}, {"HTTPS": 443}]')


def _listen_ports(text: str) -> dict[int, str]:
    entries = _LISTEN_ENTRIES.parse(text)
    ports: dict[int, str] = {PORT.parse(str(port)): protocol for entry in entries for protocol, port in entry.items()}
    _require(ports, "it names no port")
    _require(len(ports) <= MOST_PORTS, f"it names more than {MOST_PORTS} ports")
    return ports


LISTEN_PORTS = plain(_LISTEN_ENTRIES.accepts, _listen_ports)
ACTION = document(
    ActionDocument,
    '{"type": "fixed-response", "fixedResponseConfig": {"statusCode": "403"}}',
    lambda action: _require(action.type != "forward" or action.forward.target_groups, "targetGroups is empty"),
)
NLB_ACTION = document(
    ActionDocument,
    '{"type": "forward", "forwardConfig": {"baseServiceWeight": 9, "targetGroups": '
    '[{"serviceName": "next", "servicePort": 80, "weight": 1}]}}',
    lambda action: _require(action.type == "forward" and action.forward_config, "an NLB takes only a forwardConfig"),
)
CONDITIONS = document(
    tuple[ConditionDocument, ...], '[{"field": "source-ip", "sourceIPConfig": {"values": ["10.0.0.0/8"]}}]'
)
TRANSFORMS = document(
    tuple[TransformDocument, ...],
    '[{"type": "url-rewrite", "urlRewriteConfig": {"rewrites": [{"regex": "^/api/(.*)", "replace": "/$1"}]}}]',
)
OIDC = document(
    OidcDocument,
    '{"issuer": "…", "authorizationEndpoint": "…", "tokenEndpoint": "…", "userInfoEndpoint": "…", "secretName": "…"}',
)
COGNITO = document(CognitoDocument, '{"userPoolARN": "…", "userPoolClientID": "…", "userPoolDomain": "…"}')
JWT = document(JwtDocument, '{"jwksEndpoint": "…", "issuer": "…"}')
MUTUAL_TLS = document(
    tuple[MutualTlsDocument, ...],
    '[{"port": 443, "mode": "verify", "trustStore": "name or ARN"}]',
    lambda entries: _require(entries, "it names no port"),
)
