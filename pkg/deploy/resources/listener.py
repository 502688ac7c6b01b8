"""Listeners, with their TLS settings and default actions. Their rules and extra certificates have their own modules."""

import dataclasses
import itertools
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from msgspec.structs import replace

from pkg.aws import lookups
from pkg.aws.client import Aws, tag_dict, tag_list
from pkg.aws.listener_codec import decode_listener, encode_listener
from pkg.aws.live import Entry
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
from pkg.deploy.quotas import Allowance, Quota, listener_usage
from pkg.deploy.resources.listener_certificates import (
    CertificateChanges,
    CertificateRoom,
    CertificateStep,
    waits_for_certificates,
)
from pkg.deploy.resources.routing_order import (
    RoutingOrder,
    default_action_set,
    redirects_that_end,
    rules_created,
    rules_ordered,
)
from pkg.deploy.resources.settings import attribute_change, tag_changes
from pkg.k8s.meta import Json
from pkg.model.owner import UNKNOWN_OWNER, Owners, owned_by
from pkg.model.routing import Rule
from pkg.model.stack import (
    REDIRECT_KEY,
    Listener,
    LoadBalancer,
    MutualTls,
    Stack,
    listener_attributes_key,
    port_key,
    tls_key,
)

DESCRIPTION = Description("listener", essentials=("default_actions", "certificate"), fixed=("protocol",))
_TLS_FIELDS = "certificate", "ssl_policy", "alpn_policy", "mutual_tls"
_LENT_FIELDS = "certificate", "extra_certificates", "default_actions"


def _read_attributes(aws: Aws, arn: str) -> dict[str, str]:
    return tag_dict(aws.elb("DescribeListenerAttributes", ListenerArn=arn).get("Attributes"))


def _write_attributes(session: ApplySession, arn: str, attributes: list[Json] | None) -> None:
    session.elb("ModifyListenerAttributes", ListenerArn=arn, Attributes=attributes)


class Listeners(ResourceKind):
    type = Listener
    details = {"attributes": _read_attributes}

    def read_children(self, aws: Aws, parent: Any) -> Iterator[Listener]:
        return self.reread_children(aws, parent, {})

    def reread_children(self, aws: Aws, parent: Any, known: Mapping[str, Entry]) -> Iterator[Listener]:
        if not isinstance(parent, LoadBalancer):
            return
        query = {"LoadBalancerArn": parent.arn, "PageSize": lookups.PAGE_SIZE}
        for listener in map(decode_listener, aws.list("elbv2", "DescribeListeners", "Listeners", **query)):
            earlier = known[listener.arn].resource if listener.arn in known else None
            if earlier and earlier.certificates == listener.certificates:  # its list has at most the default one
                listener = replace(listener, extra_certificates=earlier.extra_certificates)
            elif listener.certificate:
                listener = replace(listener, extra_certificates=lookups.extra_certificates(aws, listener.arn))
            yield listener

    def serves_traffic(self, live: Stack) -> bool:
        return any(balancer.listeners for balancer in live.load_balancers)

    def compare(self, comparison: Comparison) -> Iterator[Change]:
        balancers = {pair.balancer.arn for pair in comparison.listener_pairs}
        rooms = {arn: CertificateRoom(comparison, arn) for arn in balancers}
        for pair in comparison.listener_pairs:
            if pair.wanted:
                yield from _ListenerChanges(comparison, pair).changes(rooms[pair.balancer.arn])
            else:
                yield _deletion(comparison, pair)
        yield from waits_for_certificates(comparison, DESCRIPTION)

    def withdraw(self, comparison: Comparison) -> Iterator[Change]:
        for change in self.compare(comparison):
            if change.verb is Verb.DELETE or any(field.name in _LENT_FIELDS for field in change.fields):
                yield change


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
    risk_on_the_way = comparison.risk(listener, listener.default_rule)
    return Change(
        DESCRIPTION,
        Verb.DELETE,
        listener,
        _name(listener, balancer),
        partial(_delete, listener.arn),
        parent=balancer.arn,
        risk=f"{risk}; {risk_on_the_way}" if risk_on_the_way else EndStateRisk(risk),
        owners=owned_by(*(rule.owner for rule in (*listener.rules, listener.default_rule))) or balancer.owners_of(),
        provides=[(Stage.VACATED, place), *milestones(Stage.RELEASED, groups)],
        follows=follows,
        frees={Allowance(quota, balancer.arn): count for quota, count in used.items() if count},
    )


class _ListenerChanges:
    """Works out the changes to one wanted listener. A new one is created as a placeholder, and then modified."""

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
        self._port_owners = pair.balancer.owners_of(port_key(self._wanted.port))

    def changes(self, room: CertificateRoom) -> Iterator[Change]:
        live, wanted = self._pair.live, self._wanted
        if live is None:
            yield self._creation()
        certificates = CertificateChanges(
            DESCRIPTION, self._name, self._balancer, self._live, wanted, room, is_new=live is None
        )
        yield from certificates.changes()
        yield from self._settings()
        if live:
            yield from tag_changes(DESCRIPTION, live, wanted, self._name, self._port_owners)
        if wanted.attributes:
            fault = self._comparison.need_detail(live, "attributes") if live else None
            owners = self._balancer.owners_of(listener_attributes_key(wanted.port))
            yield from attribute_change(
                DESCRIPTION,
                live,
                wanted,
                self._name,
                _write_attributes,
                wanted.attributes,
                owners=owners,
                optional=True,
                fault=fault,
            )

    def _with_owners(
        self, change: Change, *, certificate: bool, tls: bool, default: bool, tags: bool = False
    ) -> Change:
        """Returns the change with the owners of the settings that it writes. AWS may refuse it for any of them."""
        wanted = self._wanted
        by_setting: list[Owners] = []
        if certificate:
            by_setting.append(owned_by(wanted.owners.get(wanted.certificate or "", UNKNOWN_OWNER)))
        if tls:
            by_setting.append(self._balancer.owners.get(tls_key(wanted.port), ()))
        if default:
            by_setting.append(owned_by(wanted.default_rule.owner))
        if tags:
            by_setting.append(self._balancer.owners.get("tags", ()))
        suspects = tuple(dict.fromkeys(owners for owners in by_setting if owners))
        owners = owned_by(*itertools.chain(*suspects)) or self._port_owners
        return dataclasses.replace(change, owners=owners, suspects=suspects)

    def _creation(self) -> Change:
        listener = self._live
        balancer = self._balancer.arn
        place = self._order.place
        change = Change(
            DESCRIPTION,
            Verb.CREATE,
            listener,
            self._name,
            partial(_create, balancer, listener),
            parent=balancer,
            provides=[(Stage.EXISTS, listener.arn), (Stage.USABLE, listener.arn), (Stage.EXISTS, place)],
            follows=[(Stage.USABLE, balancer), (Stage.VACATED, place), (Stage.EXISTS, listener.certificate)],
        )
        # It is ordered as a new rule is. But its extra certificates come after it, and it counts as a listener.
        change = self._order.ordered(change, None, listener.default_rule, ignoring=Stage.CERTIFIED)
        takes = {allowance: count for allowance, count in change.takes.items() if allowance.quota is not Quota.RULES}
        change = dataclasses.replace(change, takes=takes | {Allowance(Quota.LISTENERS, balancer): 1})
        has_default = listener.default_actions == self._wanted.default_actions
        return self._with_owners(change, certificate=True, tls=True, default=has_default, tags=True)

    def _settings(self) -> Iterator[Change]:
        tls = self._tls_fields()
        default = self._default_action_fields()
        old_default = (self._pair.live or self._live).default_rule
        if self._live.protocol != self._wanted.protocol:
            # AWS takes a new protocol only together with the certificate and the target groups that suit it.
            protocol = differing(self._live, self._wanted, ["protocol"])
            yield self._protocol_change((*protocol, *tls, *default), old_default)
            return
        if tls:
            yield self._tls_change(tls)
        if default:
            yield self._default_action_change(default, old_default)

    def _tls_fields(self) -> Fields:
        wanted = self._wanted
        if wanted.mutual_tls and wanted.mutual_tls.mode != "verify":  # its other settings then have no effect
            wanted = replace(wanted, mutual_tls=MutualTls(wanted.mutual_tls.mode))
        return differing(self._live, wanted, _TLS_FIELDS)

    def _default_action_fields(self) -> Fields:
        live, wanted = self._live, self._wanted
        rotated = rotated_secrets(self._comparison.observed.state, self._pair.live, wanted)
        secret = rotated.get(len(wanted.rules), ())
        if same_actions(live.default_actions, wanted.default_actions):
            return secret
        return FieldChange("default_actions", live.default_actions, wanted.default_actions), *secret

    def _protocol_change(self, fields: Fields, old_default: Rule) -> Change:
        wanted = self._wanted
        change = self._modification(
            fields,
            provides=[(Stage.USABLE, wanted.arn), default_action_set(wanted)],
            follows=[CertificateStep.ALL_REMOVED.of(wanted), (Stage.EXISTS, wanted.certificate)],
            risk="clients of the old protocol are refused",
        )
        # The listener's new rules wait for this change, so it cannot wait for them.
        change = self._order.ordered(change, old_default, wanted.default_rule, ignoring=Stage.ANCHORED)
        return self._with_owners(change, certificate=True, tls=True, default=True)

    def _tls_change(self, fields: Fields) -> Change:
        wanted = self._wanted
        names = {field.name for field in fields}
        provides = [CertificateStep.DEFAULT_SET.of(wanted)]
        follows: list[Milestone] = []
        if "certificate" in names:
            provides.append((Stage.CERTIFIED, self._order.place))
            follows += [CertificateStep.OLD_DEFAULT_LISTED.of(wanted), (Stage.EXISTS, wanted.certificate)]
        if "mutual_tls" in names:
            # Asking for client certificates narrows the port, and ceasing to ask widens it.
            if wanted.mutual_tls and wanted.mutual_tls.mode == "verify":
                provides.append((Stage.NARROWED, self._order.place))
            else:
                follows.append((Stage.ROUTED, self._order.place))
        change = self._modification(fields, provides=provides, follows=follows)
        return self._with_owners(
            change, certificate="certificate" in names, tls=names != {"certificate"}, default=False
        )

    def _default_action_change(self, fields: Fields, old_default: Rule) -> Change:
        wanted = self._wanted
        change = self._modification(
            fields,
            provides=[default_action_set(wanted)],
            follows=[rules_created(wanted), rules_ordered(wanted)],
            risk=self._comparison.risk(wanted, wanted.default_rule),
        )
        change = self._order.ordered(change, old_default, wanted.default_rule)
        owners = owned_by(wanted.default_rule.owner or old_default.owner) or self._balancer.owners_of(REDIRECT_KEY)
        return dataclasses.replace(change, owners=owners)

    def _modification(
        self, fields: Fields, *, provides: list[Milestone], follows: list[Milestone], risk: str = ""
    ) -> Change:
        apply = partial(_modify, self._wanted, {field.name for field in fields})
        return Change(
            DESCRIPTION,
            Verb.UPDATE,
            self._wanted,
            self._name,
            apply,
            parent=self._balancer.arn,
            fields=fields,
            provides=provides,
            follows=follows,
            risk=risk,
        )


def _request(listener: Listener, session: ApplySession, fields: set[str] | None = None) -> Json:
    """Returns the parameters that set these fields, or all of them."""
    resolved = replace(
        listener,
        default_actions=resolve_actions(listener.default_actions, session.arns),
        certificate=listener.certificate and session.arn(listener.certificate),
    )
    request: Json = {}
    for name, parameters in encode_listener(resolved).items():
        if fields is None or name in fields:
            request |= parameters
    return request


def _create(balancer: str, listener: Listener, session: ApplySession) -> None:
    parent = session.arn(balancer)
    request = _request(listener, session)
    answer = session.elb("CreateListener", LoadBalancerArn=parent, Tags=tag_list(listener.tags), **request)
    created = replace(decode_listener(answer["Listeners"][0]), tags=listener.tags, client_secret=listener.client_secret)
    session.created(listener.arn, created, parent)


def _modify(listener: Listener, fields: set[str], session: ApplySession) -> None:
    arn = session.arn(listener.arn)
    request = _request(listener, session, None if "protocol" in fields else fields)
    new = decode_listener(session.elb("ModifyListener", ListenerArn=arn, **request)["Listeners"][0])
    old, parent = session.live.get(arn), session.live.entries[arn].parent
    # The answer leaves out the secret, the tags, the attributes and the extra certificates.
    secret = listener.client_secret if "DefaultActions" in request else old.client_secret
    extra = old.extra_certificates if new.certificate else ()
    new = replace(new, tags=old.tags, extra_certificates=extra, attributes=old.attributes, client_secret=secret)
    session.live.put(new, parent)


def _delete(arn: str, session: ApplySession) -> None:
    with session.deleting(arn):
        session.aws.elb("DeleteListener", ListenerArn=arn)
