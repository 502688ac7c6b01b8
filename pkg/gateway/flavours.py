"""The two controllers that we are: one for ALBs, one for NLBs."""

from dataclasses import dataclass
from typing import Any

from pkg.k8s.gateway import GATEWAY, GATEWAY_CLASS, L4_ROUTES, L7_ROUTES, LISTENER_SET, REFERENCE_GRANT, Route
from pkg.k8s.gateway_settings import CONFIGURATIONS
from pkg.k8s.meta import Kind
from pkg.model.settings import Settings


@dataclass(frozen=True, eq=False)
class Flavour:
    name: str
    gate: str
    balancer_type: str
    routes: tuple[Kind[Route], ...]
    protocols: dict[str, tuple[str, ...]]  # a listener's protocol -> the kinds of route that it takes unless told

    @property
    def controller(self) -> str:
        """Also the finalizer."""
        return f"gateway.k8s.aws/{self.name}"

    @property
    def prefix(self) -> str:
        return f"gateway.k8s.aws.{self.name}"

    @property
    def needs(self) -> tuple[Kind[Any], ...]:
        """With one of these unreadable, a Gateway would seem to have lost its routes or its settings."""
        return GATEWAY_CLASS, GATEWAY, REFERENCE_GRANT, *self.routes, *CONFIGURATIONS


ALB = Flavour(
    "alb", "ALBGatewayAPI", "application", L7_ROUTES, {"HTTP": ("HTTPRoute",), "HTTPS": ("HTTPRoute", "GRPCRoute")}
)
NLB = Flavour(
    "nlb",
    "NLBGatewayAPI",
    "network",
    L4_ROUTES,
    {"TCP": ("TCPRoute",), "UDP": ("UDPRoute",), "TLS": ("TLSRoute", "TCPRoute")},
)


def flavours(settings: Settings) -> list[Flavour]:
    return [flavour for flavour in (ALB, NLB) if settings.enabled(flavour.gate)]


def gateway_kinds(settings: Settings) -> list[Kind[Any]]:
    kinds = list(dict.fromkeys(kind for flavour in flavours(settings) for kind in flavour.needs))
    return [*kinds, LISTENER_SET] if kinds and settings.enabled("GatewayListenerSet") else kinds
