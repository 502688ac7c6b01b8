"""On each port a host belongs to its most specific listener. Routes on a wider listener get none of its requests.

All listeners of a port share one listener in AWS, so this has to be said in its rules.
"""

from collections.abc import Iterable, Sequence

from pkg.gateway.attachment import ListenerSection
from pkg.gateway.matches import Rank, hostname_of, last_rank_for
from pkg.model.owner import Owner
from pkg.model.routing import HOST, PATH, Condition, Rule, text_response

# A listener with one of these faults has no claim to its hostname. With any other, its hosts are served by nobody.
_NOT_IN_FORCE = ("ProtocolConflict", "HostnameConflict", "UnsupportedProtocol")


class Isolation:
    """Says which listener each hostname belongs to, on one port."""

    def __init__(self, sections: Iterable[ListenerSection]) -> None:
        self._hostnames = {
            section.spec.hostname
            for section in sections
            if not (section.fault and section.fault.reason in _NOT_IN_FORCE)
        }

    def may_serve(self, section: ListenerSection, hostname: str) -> bool:
        """Whether a route on this listener may have a rule for the hostname, which may be a wildcard or empty."""
        listener_hostname = next((wider for wider in widening(hostname) if wider in self._hostnames), None)
        return listener_hostname == section.spec.hostname

    def not_found_rules(self, rules: Sequence[Rule], tags: dict[str, str], owner: Owner) -> list[tuple[Rank, Rule]]:
        """Returns a 404 for each listener whose unmatched requests would otherwise meet a wider rule."""
        routed = {hostname_of(rule) for rule in rules}
        everything = Condition(PATH, ("/*",))
        # A rule takes every request for these hostnames.
        complete = {
            hostname_of(rule)
            for rule in rules
            if all(condition.field == HOST or condition == everything for condition in rule.conditions)
        }
        not_found = []
        for hostname in sorted(self._hostnames - complete - {""}):
            wider_hostnames = widening(hostname)[1:]
            if not routed.isdisjoint(wider_hostnames):
                rule = Rule((Condition(HOST, (hostname,)),), (text_response("404"),), tags=tags, owner=owner)
                not_found.append((last_rank_for(hostname), rule))
        return not_found


def widening(hostname: str) -> list[str]:
    """Returns the hostname, then each wildcard that covers it, then the empty one."""
    labels = hostname.split(".")
    wildcards = ["*." + ".".join(labels[start:]) for start in range(1, len(labels))]
    return list(dict.fromkeys([hostname, *wildcards, ""]))
