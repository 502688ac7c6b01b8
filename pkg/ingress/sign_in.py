"""The sign-in before one backend of an Ingress, on each protocol.

An ALB signs users in only on HTTPS, and once for a whole rule. Upstream leaves the sign-in out where that does not fit.
We build it where there is one evident way, unless AWS already serves the rule without it:

    On plain HTTP                           redirect to the Ingress's HTTPS port
    A split, whose Services all ask for it  put it on the rule

Client certificates too are asked for only on HTTPS. If every HTTPS port verifies them, plain HTTP redirects likewise.

Either way each backend's guard is declared, so the judge sees what is left out.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from pkg.annotations import alb
from pkg.annotations.declaration import Reader
from pkg.building.context import Context
from pkg.ingress.authentication import asks_for_authentication, authentication
from pkg.ingress.member import Member
from pkg.k8s.core import Service
from pkg.model.intent import Guard, GuardType, UnaskedGuard
from pkg.model.pieces import identities_within
from pkg.model.problems import Problems
from pkg.model.routing import Action, Actions, ClientSecret, Forward, Redirect, Rule, groups_of
from pkg.model.stack import Stack


@dataclass(frozen=True)
class Routed:
    """A backend's actions as upstream builds them, and the safe ones if those differ."""

    actions: Actions
    secret: ClientSecret | None = None
    safe: "Routed | None" = None
    needs_sign_in: bool = False


class SignIns:
    """For one Ingress."""

    def __init__(self, context: Context, member: Member, reader: Reader, live: Stack) -> None:
        self._context = context
        self._member = member
        self._reader = reader
        self._live = live
        self._guards: dict[tuple[str, str], Guard] = {}  # by field and action
        self._groups: dict[tuple[str, str], set[str]] = {}
        self.securing: set[str] = set()
        self.unasked: set[UnaskedGuard] = set()
        self._secure_ports = [port for port, protocol in member.ports.items() if protocol == "HTTPS"]
        entries = reader.reporting_to(Problems()).get(alb.MUTUAL_TLS) or ()
        verifying = {entry.port for entry in entries if entry.mode == "verify"}
        self._verifies_clients = bool(self._secure_ports) and verifying.issuperset(self._secure_ports)

    def guards(self) -> list[Guard]:
        guards = [replace(guard, groups=frozenset(self._groups[key])) for key, guard in self._guards.items()]
        plain_ports = frozenset(self._member.ports.keys() - self._secure_ports)
        if self._verifies_clients and plain_ports:
            field = self._reader.field(alb.MUTUAL_TLS)
            wrong, remedy = "on plain HTTP, requests reach the backends with no client certificate", "Add ssl-redirect"
            guards.append(Guard(GuardType.CLIENT_CERTIFICATE, field, wrong, remedy, ports=plain_ports))
        return guards

    def routed(self, last: Action, services: Sequence[Service | None], protocol: str) -> Routed:
        """Returns the actions that end in `last`. `services` are those of its target groups, in their order."""
        only = services[0] if len(services) == 1 else None
        if protocol == "HTTPS":
            checks, secret = authentication(self._reader_for(only), self._context)
            routed = Routed((*checks, last), secret)
        else:
            routed = Routed((last,))
        if not isinstance(last, Forward):
            return routed
        readers = [self._reader_for(service).reporting_to(Problems()) for service in services]
        asking = [_demands_sign_in(reader) for reader in readers]
        if not any(asking):
            return replace(routed, safe=self._redirect()) if protocol == "HTTP" and self._verifies_clients else routed
        if protocol == "HTTPS" and len(services) > 1:
            wanted = [authentication(reader, self._context) for reader in readers]
        else:
            wanted = [(routed.actions[:-1], routed.secret)] * len(services)
        for target, reader, asks, (checks, _) in zip(last.targets, readers, asking, wanted, strict=True):
            if asks:
                self._declare(target.group, reader, checks[0] if checks else None)
        if protocol == "HTTP":
            return replace(routed, safe=self._redirect(), needs_sign_in=True)
        checks, secret = wanted[0]
        if all(asking) and checks and checks != routed.actions[:-1] and wanted.count(wanted[0]) == len(wanted):
            return replace(routed, safe=Routed((*checks, last), secret))
        return routed

    def choose(self, routed: Routed, identity: str, protocol: str) -> Routed:
        """Returns the safe actions for a rule, unless it is one that already serves as upstream builds it."""
        if routed.safe is None or self._is_inherited(routed, identity, protocol):
            return routed
        self.unasked.add(UnaskedGuard.SIGN_IN_ON_SPLIT if protocol == "HTTPS" else UnaskedGuard.REDIRECT)
        return routed.safe

    def _is_inherited(self, routed: Routed, identity: str, protocol: str) -> bool:
        """Whether the rule serves as upstream builds it. One that only passes through that state is remembered."""
        unchecked = [rule for rule in self._live_rules(identity, protocol) if groups_of(rule.actions)]
        if protocol == "HTTPS":
            splits = (rule for rule in unchecked if len(groups_of(rule.actions)) > 1)
            return any(rule.actions[:-1] == routed.actions[:-1] for rule in splits)
        if not unchecked:
            return False
        # We give HTTPS its sign-in before HTTP redirects there. So for a moment AWS looks as upstream leaves it.
        has_begun = identity in self._context.state.judged_of(self._member.owner).securing
        if not has_begun and self._is_https_guarded(routed, identity):
            return True
        self.securing.add(identity)
        return False

    def _is_https_guarded(self, routed: Routed, identity: str) -> bool:
        """Whether AWS has on HTTPS all that the rule on HTTP lacks."""
        has_sign_in = any(len(rule.actions) > 1 for rule in self._live_rules(identity, "HTTPS"))
        checks = [listener.mutual_tls for listener in self._live.listeners() if listener.port in self._secure_ports]
        verifies_clients = any(check and check.mode == "verify" for check in checks)
        return (has_sign_in or not routed.needs_sign_in) and (verifies_clients or not self._verifies_clients)

    def _reader_for(self, service: Service | None) -> Reader:
        return self._reader.under(service, self._member.ingress) if service else self._reader

    def _redirect(self) -> Routed | None:
        if not self._secure_ports:
            return None
        port = 443 if 443 in self._secure_ports else self._secure_ports[0]
        return Routed((Redirect("HTTP_301", "HTTPS", port=str(port)),))

    def _declare(self, group: str, reader: Reader, action: Action | None) -> None:
        field = reader.under().field(alb.JWT) if reader.under().has(alb.JWT) else reader.field(alb.AUTH_TYPE)
        key = field, repr(action)
        wrong = "requests reach the backend without it: an ALB checks only on HTTPS, and once for all of a split"
        remedy = "Listen on HTTPS, add ssl-redirect, and give the Services of a split the same sign-in"
        self._guards.setdefault(key, Guard(GuardType.SIGN_IN, field, wrong, remedy, action=action))
        self._groups.setdefault(key, set()).add(group)

    def _live_rules(self, identity: str, protocol: str) -> list[Rule]:
        listeners = (
            listener for listener in self._live.listeners() if self._member.ports.get(listener.port) == protocol
        )
        rules = (rule for listener in listeners for rule in (*listener.rules, listener.default_rule))
        return [rule for rule in rules if identity in identities_within(rule)]


def _demands_sign_in(reader: Reader) -> bool:
    """With `allow`, a request with no session reaches the backend anyway."""
    is_optional = reader.value(alb.UNAUTHENTICATED) == "allow" and not reader.under().has(alb.JWT)
    return asks_for_authentication(reader) and not is_optional
