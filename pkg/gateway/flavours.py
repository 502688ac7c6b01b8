"""The two controllers that we are: one for ALBs, one for NLBs."""

from dataclasses import dataclass
from typing import Any

from pkg.k8s.gateway import (
    BACKEND_TLS_POLICY,
    GATEWAY,
    GATEWAY_CLASS,
    L4_ROUTES,
    L7_ROUTES,
    LISTENER_SET,
    REFERENCE_GRANT,
    Route,
)
from pkg.k8s.gateway_settings import CONFIGURATIONS
from pkg.k8s.meta import Kind
from pkg.model.settings import Settings


@dataclass(frozen=True, eq=False)
class Flavour:
    name: str
    feature_gate: str
    balancer_type: str
    routes: tuple[Kind[Route], ...]
    protocols: dict[str, tuple[str, ...]]  # a listener's protocol -> the kinds of route that it takes unless told

    @property
    def controller(self) -> str:
        """The controllerName of its classes, which is also its finalizer."""
        return f"gateway.k8s.aws/{self.name}"

    @property
    def prefix(self) -> str:
        return f"gateway.k8s.aws.{self.name}"

    @property
    def needs(self) -> tuple[Kind[Any], ...]:
        """The kinds that must be readable, or a Gateway would seem to have lost its routes or its settings."""
        return GATEWAY_CLASS, GATEWAY, REFERENCE_GRANT, *self.routes, *CONFIGURATIONS


ALB = Flavour(
    name="alb",
    feature_gate="ALBGatewayAPI",
    balancer_type="application",
    routes=L7_ROUTES,
    protocols={"HTTP": ("HTTPRoute",), "HTTPS": ("HTTPRoute", "GRPCRoute")},
)
NLB = Flavour(
    name="nlb",
    feature_gate="NLBGatewayAPI",
    balancer_type="network",
    routes=L4_ROUTES,
    protocols={"TCP": ("TCPRoute",), "UDP": ("UDPRoute",), "TLS": ("TLSRoute", "TCPRoute")},
)


def flavours(settings: Settings) -> list[Flavour]:
    return [flavour for flavour in (ALB, NLB) if settings.enabled(flavour.feature_gate)]


def gateway_kinds(settings: Settings) -> list[Kind[Any]]:
    kinds = list(dict.fromkeys(kind for flavour in flavours(settings) for kind in flavour.needs))
    if not kinds:
        return []
    sets = [LISTENER_SET] if settings.enabled("GatewayListenerSet") else []
    return [*kinds, *sets, BACKEND_TLS_POLICY]
