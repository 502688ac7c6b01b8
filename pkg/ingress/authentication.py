"""The action that comes before a backend's: sign-in, or the check of a token."""

from collections.abc import Iterator, Sequence
from typing import Any

from pkg.annotations import alb
from pkg.annotations.declaration import Reader
from pkg.building.context import Context
from pkg.building.secrets import oidc_client
from pkg.k8s.core import Service
from pkg.model.intent import Guard, GuardType
from pkg.model.routing import Actions, ClientSecret, Cognito, Jwt, JwtClaim, Oidc


def asks_for_authentication(reader: Reader) -> bool:
    return reader.value(alb.AUTH_TYPE) != "none" or reader.under().has(alb.JWT)


def unused_providers(reader: Reader, services: Sequence[Service]) -> Iterator[Guard]:
    """Yields a guard for an identity provider that is set up where no `auth-type` says whether to use it."""
    everywhere = reader.under(reader.owner, *services)
    if reader.has(alb.JWT) or everywhere.has(alb.AUTH_TYPE):
        return
    for provider, auth_type in ((alb.OIDC, "oidc"), (alb.COGNITO, "cognito")):
        if everywhere.has(provider):
            wrong = "nobody has to sign in, since there is no auth-type"
            remedy = f"Add auth-type: {auth_type}, or auth-type: none"
            yield Guard(GuardType.SIGN_IN, everywhere.field(provider), wrong, remedy)


def authentication(reader: Reader, context: Context) -> tuple[Actions, ClientSecret | None]:
    """Returns the action, if any, and its OIDC secret. `reader` looks at the backend's only Service first."""
    kind, token = reader.value(alb.AUTH_TYPE), reader.under().get(alb.JWT)
    if token:
        if kind != "none":
            reader.under().error(alb.JWT, f"it cannot be combined with the auth-type {kind}", "Remove one of them")
        claims = tuple(JwtClaim(claim.format, claim.name, claim.values) for claim in token.additional_claims)
        return (Jwt(token.jwks_endpoint, token.issuer, claims),), None
    if kind == "none":
        return (), None
    provider = alb.OIDC if kind == "oidc" else alb.COGNITO
    if not reader.has(provider):
        reader.error(alb.AUTH_TYPE, f"{kind} needs the annotation {provider.name}", "Add it")
    session: dict[str, Any] = {
        "scope": reader.value(alb.AUTH_SCOPE),
        "session_cookie_name": reader.value(alb.AUTH_COOKIE),
        "session_timeout": reader.value(alb.AUTH_TIMEOUT),
        "on_unauthenticated_request": reader.value(alb.UNAUTHENTICATED),
    }
    if kind == "cognito" and (pool := reader.get(alb.COGNITO)):
        session["authentication_request_extra_params"] = pool.authentication_request_extra_params
        return (Cognito(pool.user_pool_arn, pool.user_pool_client_id, pool.user_pool_domain, **session),), None
    if kind == "oidc" and (oidc := reader.get(alb.OIDC)):
        with reader.at(alb.OIDC):
            client_id, secret = oidc_client(context, reader.owner.namespace, oidc.secret_name)
            session["authentication_request_extra_params"] = oidc.authentication_request_extra_params
            endpoints = oidc.authorization_endpoint, oidc.token_endpoint, oidc.user_info_endpoint
            return (Oidc(oidc.issuer, *endpoints, client_id, **session),), secret
    return (), None
