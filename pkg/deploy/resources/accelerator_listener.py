"""An accelerator's listeners, and their endpoint groups.

AWS lets no two listeners share a port of one protocol, nor an override's endpoint port be any listener's port or
another listener's override. So first goes only what is in the way of something wanted. Then the wanted listeners and
groups are made, and the rest of the old goes last, since an old endpoint may redirect to a port that goes.
"""

import uuid
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import msgspec
from msgspec.structs import replace

from pkg.aws.client import Aws
from pkg.deploy.change import Change, Description, Fields, Milestone, Stage, Verb, differing
from pkg.deploy.execute.session import ApplySession
from pkg.deploy.kind import ResourceKind
from pkg.deploy.plan.comparison import Comparison
from pkg.deploy.resources.accelerator import SERVICE
from pkg.k8s.meta import Json
from pkg.model.accelerator import (
    IN_PROGRESS,
    Accelerator,
    AcceleratorEndpoint,
    AcceleratorListener,
    EndpointGroup,
    PortOverride,
    PortRange,
)
from pkg.model.owner import Owners
from pkg.model.stack import Stack, reference

_LISTENER = Description("accelerator listener", essentials=("affinity",))
_GROUP = Description("endpoint group", essentials=("endpoints", "overrides"))
_SETTINGS = "ports", "affinity"
_MOST_RANGES = 10  # of one listener
_DROPPED = "connections to the dropped ports are refused"
_MOVES = "AWS cannot have a port in two places, so the connections to one that moves fail until it has its new place"


class AcceleratorListeners(ResourceKind):
    type = AcceleratorListener

    def read_children(self, aws: Aws, parent: Any) -> Iterable[AcceleratorListener]:
        if not isinstance(parent, Accelerator):
            return ()
        return map(_decode_listener, aws.list(SERVICE, "ListListeners", "Listeners", AcceleratorArn=parent.arn))

    def serves_traffic(self, live: Stack) -> bool:
        return any(accelerator.listeners for accelerator in live.of(Accelerator))

    def compare(self, comparison: Comparison) -> Iterator[Change]:
        live = {accelerator.arn: accelerator.listeners for accelerator in comparison.live.of(Accelerator)}
        wanted = {accelerator.arn: accelerator.listeners for accelerator in comparison.wanted.of(Accelerator)}
        for arn in wanted | live:
            yield from _ListenerChanges(arn, live.get(arn, ()), wanted.get(arn, ()), comparison.objects).changes()

    def withdraw(self, comparison: Comparison) -> Iterator[Change]:
        return self.compare(comparison)


class EndpointGroups(ResourceKind):
    type = EndpointGroup

    def read_children(self, aws: Aws, parent: Any) -> Iterable[EndpointGroup]:
        if not isinstance(parent, AcceleratorListener):
            return ()
        return map(_decode_group, aws.list(SERVICE, "ListEndpointGroups", "EndpointGroups", ListenerArn=parent.arn))

    def compare(self, comparison: Comparison) -> Iterable[Change]:
        """Their order depends on their listeners', so they are compared with those."""
        return ()


def _port_count(spans: Sequence[PortRange]) -> int:
    return sum(span.to_port - span.from_port + 1 for span in spans)


def _joined(spans: Iterable[PortRange]) -> tuple[PortRange, ...]:
    """Returns the same ports in ranges that do not overlap."""
    joined: list[PortRange] = []
    for span in sorted(spans):
        if joined and span.from_port <= joined[-1].to_port:
            joined[-1] = PortRange(joined[-1].from_port, max(span.to_port, joined[-1].to_port))
        else:
            joined.append(span)
    return tuple(joined)


def _paired(live: Sequence[AcceleratorListener], wanted: Sequence[AcceleratorListener]) -> list[AcceleratorListener]:
    """Each wanted listener gets the ARN of the live one with which it shares the most ports, or else a reference."""
    shared = [
        (_port_count(old.ports_shared_with(new)), old.arn, place) for old in live for place, new in enumerate(wanted)
    ]
    arns: dict[int, str] = {}
    for count, arn, place in sorted(shared, reverse=True):
        if count and place not in arns and arn not in arns.values():
            arns[place] = arn
    return [replace(new, arn=arns.get(place) or reference(new.name)) for place, new in enumerate(wanted)]


class _ListenerChanges:
    def __init__(
        self,
        accelerator: str,
        live: Sequence[AcceleratorListener],
        wanted: Sequence[AcceleratorListener],
        owners: Owners,
    ) -> None:
        self._accelerator = accelerator
        self._live = {listener.arn: listener for listener in live}
        self._wanted = {listener.arn: listener for listener in _paired(live, wanted)}
        self._owners = owners
        self._cleared: Milestone = Stage.VACATED, accelerator
        self._gained: Milestone = Stage.GAINED, accelerator

    def changes(self) -> Iterator[Change]:
        for old in list(self._live.values()):
            if old.arn in self._wanted:
                yield from self._clear_overrides(old)
                yield from self._clear_ports(old)
            else:
                yield from self._deletion(old)
        for new in self._wanted.values():
            yield from self._completion(new)

    def _change(
        self,
        verb: Verb,
        listener: AcceleratorListener,
        group: EndpointGroup | None,
        provides: list[Milestone],
        follows: list[Milestone],
        *,
        fields: Fields = (),
        risk: str = "",
        makes_way: bool = False,
        hidden: bool = False,
    ) -> Change:
        """Returns a change to the group, or with none to the listener. `makes_way` frees ports for a later one."""
        accelerator = self._accelerator
        return Change(
            _GROUP if group else _LISTENER,
            verb,
            group or listener,
            f"{group.region} of {listener.name}" if group else listener.name,
            partial(_apply, verb, accelerator, listener, group),
            owners=self._owners,
            provides=[*provides, (Stage.ROUTED, accelerator)],
            follows=[*follows, (Stage.USABLE, accelerator)],
            fields=fields,
            risk=risk,
            part="clear" if makes_way else "",
            takes_away=makes_way,
            hidden=hidden,
        )

    def _others(self, old: AcceleratorListener) -> list[AcceleratorListener]:
        return [new for new in self._wanted.values() if new.arn != old.arn]

    def _has_ports_in_the_way(self, old: AcceleratorListener) -> bool:
        others = self._others(old)
        return any(old.ports_shared_with(new) or any(map(old.listens_on, new.endpoint_ports())) for new in others)

    def _is_in_the_way(self, override: PortOverride, old: AcceleratorListener) -> bool:
        port = override.endpoint_port
        is_wanted_elsewhere = any(port in new.endpoint_ports() for new in self._others(old))
        return is_wanted_elsewhere or any(new.listens_on(port) for new in self._wanted.values())

    def _clear_overrides(self, old: AcceleratorListener) -> Iterator[Change]:
        """Removes the overrides of a listener that stays which are in the way, or are for a port that it gives up."""
        new = self._wanted[old.arn]
        groups = []
        for group in old.groups:
            staying = tuple(
                override
                for override in group.overrides
                if new.listens_on(override.listener_port) and not self._is_in_the_way(override, old)
            )
            groups.append(replace(group, overrides=staying))
            if fields := differing(group, groups[-1], ["overrides"]):
                provides = [self._cleared, (Stage.NARROWED, old.arn)]
                yield self._change(
                    Verb.UPDATE,
                    old,
                    groups[-1],
                    provides,
                    [],
                    fields=fields,
                    risk=_MOVES,
                    makes_way=True,
                )
        self._live[old.arn] = replace(old, groups=tuple(groups))

    def _clear_ports(self, old: AcceleratorListener) -> Iterator[Change]:
        """Narrows a listener that stays to the ports that it keeps, if another needs one of the rest."""
        if self._has_ports_in_the_way(old):
            narrow = replace(self._live[old.arn], ports=old.ports_shared_with(self._wanted[old.arn]))
            self._live[old.arn] = narrow
            fields = differing(old, narrow, ["ports"])
            yield self._change(
                Verb.UPDATE,
                narrow,
                None,
                [self._cleared],
                [(Stage.NARROWED, old.arn)],
                fields=fields,
                risk=_MOVES,
                makes_way=True,
            )

    def _deletion(self, old: AcceleratorListener) -> Iterator[Change]:
        overrides = (override for group in old.groups for override in group.overrides)
        goes_first = self._has_ports_in_the_way(old) or any(
            self._is_in_the_way(override, old) for override in overrides
        )
        follows = [] if goes_first else [self._gained]
        emptied = Stage.RELEASED, old.arn
        for group in old.groups:
            yield self._change(Verb.DELETE, old, group, [emptied], follows, hidden=True)
        risk = _MOVES if goes_first else "connections to its ports are refused"
        yield self._change(
            Verb.DELETE, old, None, [self._cleared] if goes_first else [], [emptied, *follows], risk=risk
        )

    def _update(self, old: AcceleratorListener, new: AcceleratorListener) -> Iterator[Change]:
        """Gives a listener its new ports first. It keeps those that it drops until last, if AWS lets it have both."""
        both = replace(new, ports=_joined((*old.ports, *new.ports)))
        drops_ports = _port_count(both.ports) > _port_count(new.ports)
        gains_ports = _port_count(both.ports) > _port_count(old.ports)
        can_have_both = len(both.ports) <= _MOST_RANGES and not any(map(both.listens_on, new.endpoint_ports()))
        provides, follows = [self._gained, (Stage.EXISTS, new.arn)], [self._cleared]
        if drops_ports and can_have_both:
            if gains_ports:
                yield self._change(Verb.UPDATE, both, None, provides, follows, fields=differing(old, both, _SETTINGS))
                old = both
            provides, follows = [], [self._gained]
        if fields := differing(old, new, _SETTINGS):
            risk = _DROPPED if drops_ports else ""
            yield self._change(Verb.UPDATE, new, None, provides, follows, fields=fields, risk=risk)

    def _completion(self, new: AcceleratorListener) -> Iterator[Change]:
        """Creates or updates a wanted listener and its endpoint groups, once nothing is in their way."""
        old = self._live.get(new.arn)
        listening = Stage.EXISTS, new.arn
        follows = [self._cleared]
        if old is None:
            yield self._change(Verb.CREATE, new, None, [self._gained, listening], follows)
        else:
            yield from self._update(old, new)
        follows = [*follows, listening]
        live_groups = {group.region: group for group in old.groups} if old else {}
        for group in new.groups:
            live = live_groups.pop(group.region, None)
            if live is None:
                yield self._change(Verb.CREATE, new, group, [self._gained], follows)
            elif fields := differing(live, group, ("traffic_dial", "overrides", "endpoints")):
                loses_all = live.endpoints and not group.endpoints
                risk = "it has no endpoint left" if loses_all else ""
                yield self._change(
                    Verb.UPDATE, new, replace(group, arn=live.arn), [self._gained], follows, fields=fields, risk=risk
                )
        for group in live_groups.values():
            risk = "" if new.groups else "the listener has no endpoint left"
            yield self._change(Verb.DELETE, new, group, [], [self._gained], risk=risk)


def _decode_listener(described: Json) -> AcceleratorListener:
    ports = tuple(sorted(msgspec.convert(described["PortRanges"], list[PortRange])))
    affinity = described.get("ClientAffinity", "NONE")
    return AcceleratorListener(described["Protocol"], ports, affinity, arn=described["ListenerArn"])


def _decode_group(described: Json) -> EndpointGroup:
    endpoints = (
        AcceleratorEndpoint(
            endpoint["EndpointId"], endpoint.get("Weight", 128), endpoint.get("ClientIPPreservationEnabled", False)
        )
        for endpoint in described.get("EndpointDescriptions", ())
    )
    return EndpointGroup(
        region=described["EndpointGroupRegion"],
        traffic_dial=described.get("TrafficDialPercentage", 100),
        overrides=tuple(sorted(msgspec.convert(described.get("PortOverrides", []), list[PortOverride]))),
        endpoints=tuple(sorted(endpoints)),
        arn=described["EndpointGroupArn"],
    )


def _apply(
    verb: Verb, accelerator: str, listener: AcceleratorListener, group: EndpointGroup | None, session: ApplySession
) -> None:
    accelerator = session.arn(accelerator)
    if group:
        _write_group(verb, session.arn(listener.arn), group, session)
    else:
        _write_listener(verb, accelerator, listener, session)
    session.live.update(accelerator, status=IN_PROGRESS)


def _write_listener(verb: Verb, accelerator: str, listener: AcceleratorListener, session: ApplySession) -> None:
    request = {
        "Protocol": listener.protocol,
        "PortRanges": msgspec.to_builtins(listener.ports),
        "ClientAffinity": listener.affinity,
    }
    if verb is Verb.DELETE:
        with session.deleting(listener.arn):
            session.call(SERVICE, "DeleteListener", ListenerArn=listener.arn)
    elif verb is Verb.CREATE:
        answer = session.call(
            SERVICE, "CreateListener", AcceleratorArn=accelerator, IdempotencyToken=uuid.uuid4().hex, **request
        )
        session.created(listener.arn, _decode_listener(answer["Listener"]), accelerator)
    else:
        answer = session.call(SERVICE, "UpdateListener", ListenerArn=listener.arn, **request)
        session.live.put(_decode_listener(answer["Listener"]), accelerator)


def _write_group(verb: Verb, listener: str, group: EndpointGroup, session: ApplySession) -> None:
    request = {
        "TrafficDialPercentage": group.traffic_dial,
        "PortOverrides": msgspec.to_builtins(group.overrides),
        "EndpointConfigurations": [
            {
                "EndpointId": endpoint.endpoint_id,
                "Weight": endpoint.weight,
                "ClientIPPreservationEnabled": endpoint.preserves_client_ip,
            }
            for endpoint in group.endpoints
        ],
    }
    if verb is Verb.DELETE:
        with session.deleting(group.arn):
            session.call(SERVICE, "DeleteEndpointGroup", EndpointGroupArn=group.arn)
        return
    if verb is Verb.CREATE:
        request |= {"ListenerArn": listener, "EndpointGroupRegion": group.region, "IdempotencyToken": uuid.uuid4().hex}
        answer = session.call(SERVICE, "CreateEndpointGroup", **request)
    else:
        answer = session.call(SERVICE, "UpdateEndpointGroup", EndpointGroupArn=group.arn, **request)
    session.live.put(_decode_group(answer["EndpointGroup"]), listener)
