"""The settings of a group that stay as they are in AWS, because a frozen member may have asked for them.

A record says which settings a member named, but its values may be outdated. So they are never applied again: unless a
working member names the setting, the live value is kept.
"""

from collections.abc import Mapping
from typing import Any

from pkg.annotations import alb
from pkg.building.roster import Roster
from pkg.model.owner import Owner
from pkg.model.routing import Forward, Redirect
from pkg.model.stack import TRACKING_TAGS, Stack
from pkg.model.state import DEFAULT_ACTION


class KeptSettings:
    def __init__(self, roster: Roster, live: Stack, named_now: Mapping[Owner, set[str]]) -> None:
        """`named_now` has the settings that each broken member names at present."""
        self._roster = roster
        self._balancer = live.balancer()
        # Something that exists may belong to a frozen member without its record saying so.
        self.cautious = roster.has_deployed_frozen_member and (bool(roster.unrecorded) or has_unrecorded_parts(roster))
        self._keys: set[str] = set()
        for owner, record in roster.frozen.items():
            if roster.takes_back(owner):
                self._keys |= record.settings.keys()
            elif record.listeners:
                self._keys |= record.settings.keys() | named_now.get(owner, set())
                self._keys |= {f"{port}/protocol" for port in record.listeners}

    def keeps(self, *keys: str) -> bool:
        return self._balancer is not None and (self.cautious or not self._keys.isdisjoint(keys))

    def claims(self) -> dict[str, Any]:
        """The live values of the kept settings that would otherwise go back to a default."""
        balancer = self._balancer
        if balancer is None:
            return {}
        values: dict[str, Any] = {
            alb.SCHEME.name: balancer.scheme,
            alb.ADDRESS_TYPE.name: balancer.ip_address_type,
            alb.IPAM_POOL.name: balancer.ipam_pool,
            alb.CUSTOMER_POOL.name: balancer.customer_owned_pool,
            alb.SSL_REDIRECT.name: self._redirect_port(),
        }
        values |= {f"{alb.TAGS.name}:{key}": value for key, value in balancer.tags.items() if key not in TRACKING_TAGS}
        for port, listener in self._roster.live_listeners.items():
            values[f"{port}/protocol"] = listener.protocol
            values[f"{port}/{alb.SSL_POLICY.name}"] = listener.ssl_policy
        return {key: value for key, value in values.items() if value is not None and self.keeps(key)}

    def _redirect_port(self) -> int | None:
        listeners = self._roster.live_listeners
        for port in (port for port, listener in listeners.items() if listener.protocol == "HTTPS"):
            for listener in listeners.values():
                redirects = listener.default_actions == (Redirect("HTTP_301", "HTTPS", port=str(port)),)
                if listener.protocol == "HTTP" and redirects:
                    return port
        return None


def has_unrecorded_parts(roster: Roster) -> bool:
    if roster.has_unrecorded_rules:
        return True
    for port, listener in roster.live_listeners.items():
        parts = set(filter(None, (listener.certificate, *listener.extra_certificates)))
        if isinstance(listener.default_actions[-1], Forward):
            parts.add(DEFAULT_ACTION)
        has_member = any(port in record.listeners for record in roster.records.values())
        if not has_member or parts - roster.accounted_for(port):
            return True
    return False
