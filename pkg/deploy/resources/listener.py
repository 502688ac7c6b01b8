"""Listeners, with their certificates and default actions. Their rules have a module of their own."""

import itertools
import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import msgspec
from msgspec.structs import replace

from pkg.aws import lookups
from pkg.aws.client import Aws, tag_dict, tag_list
from pkg.aws.rule_codec import decode_actions, encode_actions, fields_of
from pkg.deploy.change import (
    Change,
    Description,
    EndStateRisk,
    FieldChange,
    Fields,
    Milestone,
    Stage,
    Verb,
    differing,
    milestones,
)
from pkg.deploy.execute.session import ApplySession
from pkg.deploy.kind import ResourceKind
from pkg.deploy.plan.comparison import Comparison, ListenerPair
from pkg.deploy.plan.edits import placeholder
from pkg.deploy.plan.matching import resolve_actions
from pkg.deploy.plan.rule_pairs import same_actions
from pkg.deploy.plan.secrets import rotated_secrets
from pkg.deploy.quotas import Allowance, Quota, listener_usage, usage
from pkg.deploy.resources.routing_order import (
    RoutingOrder,
    default_action_set,
    redirects_that_end,
    rules_created,
    rules_ordered,
)
from pkg.deploy.resources.settings import attribute_change, tag_changes
from pkg.k8s.meta import Json
from pkg.model.owner import UNKNOWN_OWNER, owned_by
from pkg.model.stack import Listener, LoadBalancer, MutualTls, Stack

DESCRIPTION = Description("listener", essentials=("default_actions", "certificate"), fixed=("protocol",))
_TLS_FIELDS = "certificate", "ssl_policy", "alpn_policy", "mutual_tls"
_UNCOVERED = "hosts that only the removed certificates cover fail their handshake"
_NO_ROOM = "the load balancer has all the certificates that it may, so this one goes before its successor is added"


def _read_attributes(aws: Aws, arn: str) -> dict[str, str]:
    return tag_dict(aws.elb("DescribeListenerAttributes", ListenerArn=arn).get("Attributes"))


def _write_attributes(session: ApplySession, arn: str, attributes: list[Json] | None) -> None:
    session.elb("ModifyListenerAttributes", ListenerArn=arn, Attributes=attributes)


class Listeners(ResourceKind):
    type = Listener
    details = {"attributes": _read_attributes}

    def read_children(self, aws: Aws, parent: Any) -> Iterator[Listener]:
        if not isinstance(parent, LoadBalancer):
            return
        query = {"LoadBalancerArn": parent.arn, "PageSize": lookups.PAGE_SIZE}
        for listener in map(_decode, aws.list("elbv2", "DescribeListeners", "Listeners", **query)):
            if listener.certificate:
                listed = aws.list("elbv2", "DescribeListenerCertificates", "Certificates", ListenerArn=listener.arn)
                extra = sorted(item["CertificateArn"] for item in listed if not item.get("IsDefault"))
                listener = replace(listener, extra_certificates=tuple(extra))
            yield listener

    def serves_traffic(self, live: Stack) -> bool:
        return any(balancer.listeners for balancer in live.load_balancers)

    def compare(self, comparison: Comparison) -> Iterator[Change]:
        rooms = {arn: _CertificateRoom(comparison, arn) for arn in {p.balancer.arn for p in comparison.listener_pairs}}
        for pair in comparison.listener_pairs:
            if pair.wanted:
                yield from _ListenerChanges(comparison, pair).changes(rooms[pair.balancer.arn])
            else:
                yield _deletion(comparison, pair)


def _name(listener: Listener, balancer: LoadBalancer) -> str:
    return f"{listener.protocol} {listener.port} of {balancer.name}"


def _deletion(comparison: Comparison, pair: ListenerPair) -> Change:
    listener, balancer = pair.live, pair.balancer
    assert listener
    place = balancer.arn, listener.port
    groups = listener.forwarded_groups()
    follows = [(Stage.RELEASED, place), *redirects_that_end(comparison, balancer, listener.port)]
    if all(other.port != listener.port for other in balancer.listeners):  # else its successor cannot come first
        follows += milestones(Stage.ATTACHED, groups)
    used = listener_usage([listener])
    used[Quota.ATTACHED_GROUPS] = len(groups - comparison.kept_groups)
    risk = f"{listener.protocol} connections to port {listener.port} are refused"
    on_the_way = comparison.risk(listener, listener.default_rule)
    return Change(
        DESCRIPTION,
        Verb.DELETE,
        listener,
        _name(listener, balancer),
        partial(_delete, listener.arn),
        parent=balancer.arn,
        risk=f"{risk}; {on_the_way}" if on_the_way else EndStateRisk(risk),
        owners=owned_by(*(rule.owner for rule in (*listener.rules, listener.default_rule))) or balancer.owners_of(),
        provides=[(Stage.VACATED, place), *milestones(Stage.RELEASED, groups)],
        follows=follows,
        frees={Allowance(quota, balancer.arn): count for quota, count in used.items() if count},
    )


class _CertificateRoom:
    """A load balancer's listeners share one quota of certificates."""

    def __init__(self, comparison: Comparison, balancer: str) -> None:
        self.allowance = Allowance(Quota.CERTIFICATES, balancer)
        self.free = comparison.room(self.allowance)
        self.is_limited = self.free < math.inf
        if (
            self.is_limited
            and usage(comparison.final, self.allowance) - usage(comparison.live, self.allowance) > self.free
        ):
            self.free = math.inf  # it can never fit: let AWS say so, and give nothing up
        self.may_trade = self.free <= 0 and any(
            set(pair.wanted.extra_certificates) - set(pair.live.extra_certificates if pair.live else ())
            for pair in comparison.listener_pairs
            if pair.wanted and pair.balancer.arn == balancer
        )


class _ListenerChanges:
    def __init__(self, comparison: Comparison, pair: ListenerPair) -> None:
        assert pair.wanted
        self._comparison = comparison
        self._pair = pair
        self._balancer = pair.balancer
        tags = comparison.routing_tags(pair.wanted.tags, pair.wanted.id, pair.live.tags if pair.live else {})
        self._wanted = replace(pair.wanted, tags=tags)
        self._live = pair.live or replace(placeholder(self._wanted), extra_certificates=())
        self._name = _name(self._wanted, pair.balancer)
        self._order = RoutingOrder(comparison, pair)
        self._port_owners = pair.balancer.owners_of(f"port:{self._wanted.port}")

    def changes(self, room: _CertificateRoom) -> Iterator[Change]:
        live, wanted = self._pair.live, self._wanted
        if live is None:
            yield self._creation()
        yield from self._certificates(room)
        yield from self._settings()
        if live:
            yield from tag_changes(DESCRIPTION, live, wanted, self._name, self._port_owners)
        if wanted.attributes:
            fault = self._comparison.need_detail(live, "attributes") if live else None
            owners = self._balancer.owners_of(f"listener-attributes:{wanted.port}")
            options = {"owners": owners, "optional": True, "fault": fault}
            yield from attribute_change(
                DESCRIPTION, live, wanted, self._name, _write_attributes, wanted.attributes, **options
            )

    def _change(self, verb: Verb, resource: Listener, apply: Callable[[ApplySession], None], **options: Any) -> Change:
        return Change(DESCRIPTION, verb, resource, self._name, apply, parent=self._balancer.arn, **options)

    def _owners(self, *, certificate: bool, tls: bool, default: bool, tags: bool = False) -> dict[str, Any]:
        wanted, asking = self._wanted, self._balancer.owners
        suspects = [
            owned_by(wanted.owners.get(wanted.certificate or "", UNKNOWN_OWNER)) if certificate else (),
            asking.get(f"tls:{wanted.port}", ()) if tls else (),
            owned_by(wanted.default_rule.owner) if default else (),
            asking.get("tags", ()) if tags else (),
        ]
        named = tuple(dict.fromkeys(filter(None, suspects)))
        return {"suspects": named, "owners": owned_by(*itertools.chain(*named)) or self._port_owners}

    def _creation(self) -> Change:
        listener, balancer, place = self._live, self._balancer.arn, self._order.place
        options = self._order.options(None, listener.default_rule, [(Stage.USABLE, balancer), (Stage.VACATED, place)])
        options["provides"] += [(Stage.EXISTS, listener.arn), (Stage.USABLE, listener.arn), (Stage.EXISTS, place)]
        # Its certificates come after it, and it takes a listener's place and no rule's.
        options["follows"] = [milestone for milestone in options["follows"] if milestone[0] is not Stage.CERTIFIED]
        options["follows"].append((Stage.EXISTS, listener.certificate))
        del options["takes"][Allowance(Quota.RULES, balancer)]
        options["takes"][Allowance(Quota.LISTENERS, balancer)] = 1
        has_default = listener.default_actions == self._wanted.default_actions
        owners = self._owners(certificate=True, tls=True, default=has_default, tags=True)
        return self._change(Verb.CREATE, listener, partial(_create, balancer, listener), **options, **owners)

    def _settings(self) -> Iterator[Change]:
        live, wanted = self._live, self._wanted
        if wanted.mutual_tls and wanted.mutual_tls.mode != "verify":
            tls = differing(live, replace(wanted, mutual_tls=MutualTls(wanted.mutual_tls.mode)), _TLS_FIELDS)
        else:
            tls = differing(live, wanted, _TLS_FIELDS)
        default = rotated_secrets(self._comparison.observed.state, self._pair.live, wanted).get(len(wanted.rules), ())
        if not same_actions(live.default_actions, wanted.default_actions):
            default = (FieldChange("default_actions", live.default_actions, wanted.default_actions), *default)
        old_default = self._pair.live.default_rule if self._pair.live else live.default_rule
        if live.protocol != wanted.protocol:  # AWS takes it only with the certificate and the groups that suit it
            fields = (*differing(live, wanted, ["protocol"]), *tls, *default)
            options = self._order.options(old_default, wanted.default_rule)
            options["provides"] += [(Stage.USABLE, wanted.arn), default_action_set(wanted)]
            options["follows"] = [milestone for milestone in options["follows"] if milestone[0] is not Stage.ANCHORED]
            options["follows"] += [
                (Stage.STEP, (wanted.arn, "certificates removed")),
                (Stage.EXISTS, wanted.certificate),
            ]
            owners = self._owners(certificate=True, tls=True, default=True)
            yield self._modification(fields, risk="clients of the old protocol are refused", **options, **owners)
            return
        if tls:
            names = {field.name for field in tls}
            owners = self._owners(certificate="certificate" in names, tls=names != {"certificate"}, default=False)
            yield self._modification(tls, **self._tls_order(names), **owners)
        if default:
            follows = [rules_created(wanted), rules_ordered(wanted)]
            options = self._order.options(old_default, wanted.default_rule, follows)
            options["provides"].append(default_action_set(wanted))
            asking = owned_by(wanted.default_rule.owner or old_default.owner) or self._balancer.owners_of("redirect")
            risk = self._comparison.risk(wanted, wanted.default_rule)
            yield self._modification(default, risk=risk, owners=asking, **options)

    def _tls_order(self, names: set[str]) -> dict[str, list[Milestone]]:
        """Asking for client certificates narrows the port, and ceasing to ask widens it."""
        place = self._order.place
        provides: list[Milestone] = [(Stage.STEP, (self._wanted.arn, "default certificate"))]
        follows: list[Milestone] = []
        if "certificate" in names:
            follows += [
                (Stage.STEP, (self._wanted.arn, "certificates added")),
                (Stage.EXISTS, self._wanted.certificate),
            ]
        if "mutual_tls" in names and self._wanted.mutual_tls and self._wanted.mutual_tls.mode == "verify":
            provides.append((Stage.NARROWED, place))
        elif "mutual_tls" in names:
            follows.append((Stage.ROUTED, place))
        return {"provides": provides, "follows": follows}

    def _modification(self, fields: Fields, **options: Any) -> Change:
        apply = partial(_modify, self._wanted, {field.name for field in fields})
        return self._change(Verb.UPDATE, self._wanted, apply, fields=fields, **options)

    def _certificates(self, room: _CertificateRoom) -> Iterator[Change]:
        live, wanted, arn = self._live, self._wanted, self._wanted.arn
        listed = list(live.extra_certificates)
        if not wanted.certificate:
            if listed:  # once the listener has no TLS, they can no longer be listed or removed
                provides = [(Stage.STEP, (arn, "certificates removed"))]
                yield self._certificate_change(listed, [], list(listed), room, provides=provides)
            return
        going = [one for one in listed if one not in (wanted.certificate, *wanted.extra_certificates)]
        added: Milestone = Stage.STEP, (arn, "certificates added")
        # The default needs no place among the others, so it is the first to give one up.
        victims = [
            one for one in (wanted.certificate, *going) if one in listed and one not in wanted.extra_certificates
        ]
        if room.may_trade and victims:
            room.may_trade = False
            harmless = victims[0] == live.certificate
            yield self._certificate_change(listed, [], victims[:1], room, risk="" if harmless else _NO_ROOM)
            going = [one for one in going if one in listed]
        # Upstream lists the default certificate among the extra ones too, though its older versions did not.
        is_new = self._pair.live is None or wanted.certificate != live.certificate
        new_default = [wanted.certificate] if is_new and not room.is_limited else []
        for certificate in dict.fromkeys((*new_default, *wanted.extra_certificates)):
            if certificate not in listed:
                owner = wanted.owners.get(certificate, UNKNOWN_OWNER)
                room.free -= 1
                is_spare = certificate == wanted.certificate
                yield self._certificate_change(
                    listed,
                    [certificate],
                    [],
                    room,
                    owners=owned_by(owner) or self._port_owners,
                    provides=[]
                    if is_spare
                    else [self._added(certificate, added), (Stage.CERTIFIED, (*self._order.place, owner))],
                    follows=[(Stage.USABLE, arn), (Stage.EXISTS, certificate)],
                    waits_for="room for a certificate" if room.free < 0 else "",
                    optional=is_spare,
                )
        if going:
            follows = [added, (Stage.STEP, (arn, "certificates kept")), (Stage.STEP, (arn, "default certificate"))]
            follows.append((Stage.ROUTED, self._order.place))
            # The names in a certificate are not known here. One that takes another's place is taken to have them.
            risk = _UNCOVERED if len(wanted.certificates) < len(live.certificates) else EndStateRisk(_UNCOVERED)
            yield self._certificate_change(listed, [], going, room, risk=risk, follows=follows)

    def _added(self, certificate: str, added: Milestone) -> Milestone:
        """A new default must wait only for the old one to be listed among the others."""
        return added if certificate == self._live.certificate else (Stage.STEP, (self._wanted.arn, "certificates kept"))

    def _certificate_change(
        self, listed: list[str], added: list[str], removed: list[str], room: _CertificateRoom, **options: Any
    ) -> Change:
        """Also brings `listed` up to date, for the next one."""
        before = tuple(listed)
        listed[:] = [one for one in (*listed, *added) if one not in removed]
        options.setdefault("owners", self._port_owners)
        return self._change(
            Verb.UPDATE,
            self._wanted,
            partial(_set_certificates, self._wanted.arn, added, removed),
            fields=(FieldChange("extra_certificates", before, tuple(listed)),),
            part=" ".join(added),
            takes={room.allowance: len(added)} if added else {},
            frees={room.allowance: len(removed)} if removed else {},
            takes_away=bool(removed),
            **options,
        )


def _decode(found: Json) -> Listener:
    mutual = found.get("MutualAuthentication", {})
    mode = mutual.get("Mode", "off")
    return Listener(
        id=str(found["Port"]),
        port=found["Port"],
        protocol=found["Protocol"],
        default_actions=decode_actions(found["DefaultActions"]),
        certificate=next((certificate["CertificateArn"] for certificate in found.get("Certificates", ())), None),
        ssl_policy=found.get("SslPolicy"),
        alpn_policy=next(iter(found.get("AlpnPolicy", ())), "None") if found["Protocol"] == "TLS" else None,
        mutual_tls=(msgspec.convert(mutual, MutualTls) if mode == "verify" else MutualTls(mode))
        if found["Protocol"] == "HTTPS"
        else None,
        arn=found["ListenerArn"],
    )


def _encode(listener: Listener, session: ApplySession) -> dict[str, Json]:
    """The parameters of CreateListener and ModifyListener, by the field that they set."""
    mutual = listener.mutual_tls and {
        key: value
        for key, value in fields_of(listener.mutual_tls).items()
        if listener.mutual_tls.mode == "verify" or key in ("Mode", "TrustStoreArn")
    }
    actions = encode_actions(resolve_actions(listener.default_actions, session.arns), listener.client_secret)
    return {
        "protocol": {"Port": listener.port, "Protocol": listener.protocol},
        "default_actions": {"DefaultActions": actions},
        "client_secret": {"DefaultActions": actions},
        "certificate": {
            "Certificates": listener.certificate and [{"CertificateArn": session.arn(listener.certificate)}]
        },
        "ssl_policy": {"SslPolicy": listener.ssl_policy},
        "alpn_policy": {"AlpnPolicy": listener.alpn_policy and [listener.alpn_policy]},
        "mutual_tls": {"MutualAuthentication": mutual},
    }


def _create(balancer: str, listener: Listener, session: ApplySession) -> None:
    parent = session.arn(balancer)
    request = {name: value for part in _encode(listener, session).values() for name, value in part.items()}
    answer = session.elb("CreateListener", LoadBalancerArn=parent, Tags=tag_list(listener.tags), **request)
    created = replace(_decode(answer["Listeners"][0]), tags=listener.tags, client_secret=listener.client_secret)
    session.created(listener.arn, created, parent)


def _modify(listener: Listener, fields: set[str], session: ApplySession) -> None:
    arn = session.arn(listener.arn)
    parts = [part for name, part in _encode(listener, session).items() if name in fields or "protocol" in fields]
    request = {name: value for part in parts for name, value in part.items()}
    new = _decode(session.elb("ModifyListener", ListenerArn=arn, **request)["Listeners"][0])
    old, parent = session.live.get(arn), session.live.entries[arn].parent
    secret = listener.client_secret if "DefaultActions" in request else old.client_secret
    extra = old.extra_certificates if new.certificate else ()
    new = replace(new, tags=old.tags, extra_certificates=extra, attributes=old.attributes, client_secret=secret)
    session.live.put(new, parent)


def _set_certificates(reference: str, added: list[str], removed: list[str], session: ApplySession) -> None:
    arn = session.arn(reference)
    for certificate in map(session.arn, (*added, *removed)):
        request = {"ListenerArn": arn, "Certificates": [{"CertificateArn": certificate}]}
        session.elb("AddListenerCertificates" if added else "RemoveListenerCertificates", **request)
        listed = {*session.live.get(arn).extra_certificates, certificate} - ({certificate} if removed else set())
        session.live.update(arn, extra_certificates=tuple(sorted(listed)))


def _delete(arn: str, session: ApplySession) -> None:
    with session.deleting(arn):
        session.aws.elb("DeleteListener", ListenerArn=arn)
