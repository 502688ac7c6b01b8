"""Rules: conditions, actions and transforms. Defaults are AWS's, so an omitted field equals a filled-in one."""

import hashlib
import hmac
import ipaddress
from collections.abc import Iterable
from functools import lru_cache

import msgspec

from pkg.model.owner import UNKNOWN_OWNER, Owner


class Value(msgspec.Struct, frozen=True, rename="pascal"):
    """Where a value mirrors a structure of AWS's API, its fields have AWS's names."""


class Weighted(Value, frozen=True, order=True):
    group: str  # an ARN, or a reference to one of the stack's own groups
    weight: int = 1


class Forward(Value, frozen=True):
    targets: tuple[Weighted, ...]
    sticky: bool = False
    sticky_seconds: int | None = None


class Redirect(Value, frozen=True):
    status_code: str
    protocol: str = "#{protocol}"
    host: str = "#{host}"
    port: str = "#{port}"
    path: str = "/#{path}"
    query: str = "#{query}"


class FixedResponse(Value, frozen=True):
    status_code: str
    content_type: str | None = None
    message_body: str | None = None


class Session(Value, frozen=True, kw_only=True):
    scope: str = "openid"
    session_cookie_name: str = "AWSELBAuthSessionCookie"
    session_timeout: int = 604800
    on_unauthenticated_request: str = "authenticate"
    authentication_request_extra_params: dict[str, str] = {}


class Oidc(Session, frozen=True):
    issuer: str
    authorization_endpoint: str
    token_endpoint: str
    user_info_endpoint: str
    client_id: str


class Cognito(Session, frozen=True):
    user_pool_arn: str
    user_pool_client_id: str
    user_pool_domain: str


class JwtClaim(Value, frozen=True):
    format: str
    name: str
    values: tuple[str, ...]


class Jwt(Value, frozen=True):
    jwks_endpoint: str
    issuer: str
    additional_claims: tuple[JwtClaim, ...] = ()


Action = Forward | Redirect | FixedResponse | Oidc | Cognito | Jwt
Actions = tuple[Action, ...]


class ClientSecret:
    """An OIDC client secret. It cannot be printed or serialised by accident."""

    def __init__(self, value: str, key: str) -> None:
        self._value = value
        # AWS never returns the secret, so a rotation is noticed by this. The key is not stored beside it.
        self.digest = hmac.new(key.encode(), value.encode(), "sha256").hexdigest()[:32]

    def reveal(self) -> str:
        return self._value

    def __repr__(self) -> str:
        return "ClientSecret(hidden)"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ClientSecret) and other.digest == self.digest

    def __hash__(self) -> int:
        return hash(self.digest)


class QueryPair(Value, frozen=True):
    value: str
    key: str | None = None


HOST, PATH, HEADER = "host-header", "path-pattern", "http-header"
METHOD, QUERY, SOURCE_IP = "http-request-method", "query-string", "source-ip"
WARM_UP_DOMAIN = ".warm-up.lbc.invalid"


class Condition(Value, frozen=True):
    field: str
    values: tuple[str, ...] = ()
    regex_values: tuple[str, ...] = ()
    header_name: str = ""
    pairs: tuple[QueryPair, ...] = ()

    def __str__(self) -> str:
        pairs = [f"{pair.key}={pair.value}" if pair.key else pair.value for pair in self.pairs]
        values = "|".join([*self.values, *(f"~{regex}" for regex in self.regex_values), *pairs])
        names = {HOST: "host", PATH: "path", METHOD: "method", QUERY: "query", SOURCE_IP: "source"}
        return f"{names.get(self.field, f'header {self.header_name}')} {values}"

    def canonical(self) -> tuple[str, str, list[str], list[str]]:
        """The same for two conditions that differ only in order, repetition, or case where AWS ignores it."""
        # Only the "=" that ends a key may be read as its end.
        pairs = ((pair.key or "").replace("=", "\0") + "=" + pair.value for pair in self.pairs)
        values = {*self.values, *pairs}
        if self.field == SOURCE_IP:
            values = set(map(canonical_cidr, values))
        elif self.field in (HOST, HEADER, QUERY):
            values = {value.lower() for value in values}
        return self.field, self.header_name.lower(), sorted(values), sorted(set(self.regex_values))


class Rewrite(Value, frozen=True):
    regex: str
    replace: str


class Transform(Value, frozen=True):
    type: str  # url-rewrite or host-header-rewrite
    rewrites: tuple[Rewrite, ...]


class Rule(Value, frozen=True):
    conditions: tuple[Condition, ...]
    actions: Actions
    transforms: tuple[Transform, ...] = ()
    client_secret: ClientSecret | None = None
    tags: dict[str, str] = {}
    owner: Owner = UNKNOWN_OWNER
    arn: str = ""  # set on what exists
    priority: int = 0
    is_split: bool = False  # it is one of several that stand for a rule with too many values

    @property
    def identity(self) -> str:
        """A rule is known by its conditions. State ConfigMaps store this, so it must not change."""
        return _identity(self.conditions)

    @property
    def is_warm_up(self) -> bool:
        """A rule of ours that attaches a target group and can match no request."""
        host = self.condition(HOST)
        if host is None or host.regex_values or self.condition(SOURCE_IP) is None:
            return False
        return all(value.endswith(WARM_UP_DOMAIN) for value in host.values)

    @property
    def screens_requests(self) -> bool:
        """Whether it keeps some or all of its requests from a backend: it authenticates, redirects or answers."""
        return len(self.actions) > 1 or not isinstance(self.actions[-1], Forward)

    def describe(self) -> str:
        order = {HOST: 0, PATH: 1}
        return " and ".join(map(str, sorted(self.conditions, key=lambda condition: order.get(condition.field, 2))))

    def condition(self, field: str) -> Condition | None:
        return next((condition for condition in self.conditions if condition.field == field), None)


@lru_cache(maxsize=16384)
def _identity(conditions: tuple[Condition, ...]) -> str:
    return hashlib.sha256(msgspec.json.encode(sorted(condition.canonical() for condition in conditions))).hexdigest()[
        :16
    ]


def canonical_cidr(cidr: str) -> str:
    """As AWS stores it: without host bits, and IPv6 in its short form."""
    return str(ipaddress.ip_network(cidr, strict=False))


def forward_to(group: str) -> Forward:
    return Forward((Weighted(group),))


def targets_of(actions: Actions) -> tuple[Weighted, ...]:
    last = actions[-1]
    return last.targets if isinstance(last, Forward) else ()


def text_response(status: str, body: str | None = None) -> FixedResponse:
    return FixedResponse(status, "text/plain", body)


def groups_of(actions: Actions) -> set[str]:
    return {target.group for target in targets_of(actions)}


def receiving_groups(actions: Actions) -> set[str]:
    """A group with weight 0 is attached, and gets no request."""
    return {target.group for target in targets_of(actions) if target.weight}


def hosts_of_rules(rules: Iterable[Rule]) -> set[str]:
    """Returns the hosts that the rules name, other than by a regular expression."""
    conditions = (rule.condition(HOST) for rule in rules)
    return {host for condition in conditions if condition for host in condition.values}


def covers_host(domain: str, host: str) -> bool:
    """Whether a certificate for the domain is valid for the host. A wildcard stands for exactly one label."""
    domain, host = domain.lower(), host.lower()
    return domain == host or (domain.startswith("*.") and domain[2:] == host.partition(".")[2])
