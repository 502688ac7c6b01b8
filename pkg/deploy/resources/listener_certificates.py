"""The list of extra certificates that a listener has beside its default one.

A host keeps a certificate throughout: new ones are added before the rules that need them, and old ones are removed
after the rules and the default certificate have changed. Only at the quota does an old one go first.
"""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from functools import partial

from pkg.deploy.change import Change, Description, EndStateRisk, FieldChange, Milestone, Stage, Verb, waiting_for
from pkg.deploy.execute.session import ApplySession
from pkg.deploy.plan.comparison import Comparison
from pkg.deploy.quotas import Allowance, Quota, usage
from pkg.deploy.resources.routing_order import new_redirects
from pkg.model.certificate import Certificate
from pkg.model.owner import UNKNOWN_OWNER, owned_by
from pkg.model.routing import HOST, Rule, covers_host, groups_of
from pkg.model.stack import Listener, LoadBalancer, port_key

_UNCOVERED = "hosts that only the removed certificates cover fail their handshake"
_NO_ROOM = "the load balancer has all the certificates that it may, so this one goes before its successor is added"


class CertificateStep(Enum):
    """The milestones by which changes to the list and to the listener itself wait for each other."""

    OLD_DEFAULT_LISTED = auto()  # the default certificate, if it stays as an extra one, is in the list
    OTHERS_LISTED = auto()
    DEFAULT_SET = auto()
    ALL_REMOVED = auto()  # from a listener that gives up TLS

    def of(self, listener: Listener) -> Milestone:
        return Stage.STEP, (listener.arn, self)


class CertificateRoom:
    """What is left of the quota of certificates that a load balancer's listeners share."""

    def __init__(self, comparison: Comparison, balancer: str) -> None:
        self.allowance = Allowance(Quota.CERTIFICATES, balancer)
        self.free = comparison.room(self.allowance)
        self.is_limited = self.free < math.inf
        if self.is_limited:
            growth = usage(comparison.final, self.allowance) - usage(comparison.live, self.allowance)
            if growth > self.free:
                self.free = math.inf  # it can never fit: let AWS say so, and give nothing up
        # Whether one old certificate may go before its successor comes.
        self.may_trade = self.free <= 0 and _lacks_a_certificate(comparison, balancer)


def _lacks_a_certificate(comparison: Comparison, balancer: str) -> bool:
    for pair in comparison.listener_pairs:
        if pair.wanted and pair.balancer.arn == balancer:
            listed = pair.live.extra_certificates if pair.live else ()
            if set(pair.wanted.extra_certificates) - set(listed):
                return True
    return False


def waits_for_certificates(comparison: Comparison, kind: Description) -> Iterator[Change]:
    """Keeps a new redirect from leading a host that is served today to a port that is yet to get its certificate."""
    requested = [certificate for certificate in comparison.final.of(Certificate) if not certificate.secret]
    listed = comparison.final.listener_certificates() if requested else set()
    pending = [certificate for certificate in requested if certificate.arn not in listed]
    for balancer, source, port in new_redirects(comparison) if pending else ():
        if not any(listener.port == port and listener.certificate for listener in balancer.listeners):
            continue
        for certificate in pending:
            if any(_serves_a_name(rule, certificate) for rule in (*source.rules, source.default_rule)):
                yield waiting_for(
                    f"ACM to issue the certificate {certificate.name}",
                    kind,
                    certificate,
                    owned_by(certificate.owner),
                    provides=[(Stage.CERTIFIED, (balancer.arn, port))],
                )


def _serves_a_name(rule: Rule, certificate: Certificate) -> bool:
    hosts = rule.condition(HOST)
    if hosts is None:
        return bool(groups_of(rule.actions)) and rule.owner in (certificate.owner, UNKNOWN_OWNER)
    return any(covers_host(name, host) for name in certificate.names for host in hosts.values)


class CertificateChanges:
    """Works out the changes to one listener's list. For a new listener, `live` is what it is created as."""

    def __init__(
        self,
        kind: Description,
        name: str,
        balancer: LoadBalancer,
        live: Listener,
        wanted: Listener,
        room: CertificateRoom,
        *,
        is_new: bool,
    ) -> None:
        self._kind = kind
        self._name = name
        self._balancer = balancer
        self._live = live
        self._wanted = wanted
        self._room = room
        self._is_new = is_new
        self._place = balancer.arn, wanted.port
        self._listed = list(live.extra_certificates)  # as it is after the changes so far

    def changes(self) -> Iterator[Change]:
        wanted = self._wanted
        if not wanted.certificate:
            if self._listed:  # once the listener has no TLS, they can no longer be listed or removed
                change = self._change(removed=self._listed)
                yield dataclasses.replace(change, provides=[CertificateStep.ALL_REMOVED.of(wanted)])
            return
        if self._room.may_trade:
            yield from self._make_room()
        to_list = list(wanted.extra_certificates)
        # Upstream lists the default certificate among the extra ones too, though its older versions did not.
        has_new_default = self._is_new or wanted.certificate != self._live.certificate
        if has_new_default and not self._room.is_limited:
            to_list.insert(0, wanted.certificate)
        for certificate in to_list:
            if certificate not in self._listed:
                yield self._addition(certificate)
        if unwanted := self._unwanted():
            yield self._removal(unwanted)

    def _unwanted(self) -> list[str]:
        return [certificate for certificate in self._listed if certificate not in self._wanted.certificates]

    def _make_room(self) -> Iterator[Change]:
        """Removes one certificate ahead of its turn. The default needs no place in the list, so it goes first."""
        candidates = self._unwanted()
        default = self._wanted.certificate
        if default and default in self._listed and default not in self._wanted.extra_certificates:
            candidates.insert(0, default)
        if candidates:
            self._room.may_trade = False
            is_harmless = candidates[0] == self._live.certificate
            yield dataclasses.replace(self._change(removed=candidates[:1]), risk="" if is_harmless else _NO_ROOM)

    def _addition(self, certificate: str) -> Change:
        wanted = self._wanted
        owner = wanted.owners.get(certificate, UNKNOWN_OWNER)
        is_default = certificate == wanted.certificate  # it serves whether or not it is listed
        provides: list[Milestone] = []
        if not is_default:
            was_default = certificate == self._live.certificate
            step = CertificateStep.OLD_DEFAULT_LISTED if was_default else CertificateStep.OTHERS_LISTED
            provides = [step.of(wanted), (Stage.CERTIFIED, self._place), (Stage.CERTIFIED, (*self._place, owner))]
        self._room.free -= 1
        change = self._change(added=[certificate])
        return dataclasses.replace(
            change,
            owners=owned_by(owner) or change.owners,
            provides=provides,
            follows=[(Stage.USABLE, wanted.arn), (Stage.EXISTS, certificate)],
            waits_for="room for a certificate" if self._room.free < 0 else "",
            optional=is_default,
        )

    def _removal(self, unwanted: list[str]) -> Change:
        steps = CertificateStep.OLD_DEFAULT_LISTED, CertificateStep.OTHERS_LISTED, CertificateStep.DEFAULT_SET
        follows = [step.of(self._wanted) for step in steps]
        follows.append((Stage.ROUTED, self._place))
        # The names in a certificate are not known here. One that takes another's place is taken to have them.
        has_fewer = len(self._wanted.certificates) < len(self._live.certificates)
        risk = _UNCOVERED if has_fewer else EndStateRisk(_UNCOVERED)
        return dataclasses.replace(self._change(removed=unwanted), risk=risk, follows=follows)

    def _change(self, *, added: Sequence[str] = (), removed: Sequence[str] = ()) -> Change:
        """Returns the change that adds or removes these, and brings `_listed` up to date for the next."""
        before = tuple(self._listed)
        self._listed = [certificate for certificate in (*before, *added) if certificate not in removed]
        return Change(
            self._kind,
            Verb.UPDATE,
            self._wanted,
            self._name,
            partial(_set_certificates, self._wanted.arn, added, removed),
            parent=self._balancer.arn,
            fields=(FieldChange("extra_certificates", before, tuple(self._listed)),),
            part=" ".join(added),
            owners=self._balancer.owners_of(port_key(self._wanted.port)),
            takes={self._room.allowance: len(added)} if added else {},
            frees={self._room.allowance: len(removed)} if removed else {},
            takes_away=bool(removed),
        )


def _set_certificates(reference: str, added: Sequence[str], removed: Sequence[str], session: ApplySession) -> None:
    arn = session.arn(reference)
    for certificate in map(session.arn, (*added, *removed)):
        request = {"ListenerArn": arn, "Certificates": [{"CertificateArn": certificate}]}
        listed = set(session.live.get(arn).extra_certificates)
        if added:
            session.elb("AddListenerCertificates", **request)
            listed.add(certificate)
        else:
            session.elb("RemoveListenerCertificates", **request)
            listed.discard(certificate)
        session.live.update(arn, extra_certificates=tuple(sorted(listed)))
