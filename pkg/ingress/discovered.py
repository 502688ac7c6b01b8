"""Discovery takes every certificate that covers a host. On a shared listener it leaves out a neighbour's rivals.

A rival also covers a host that another namespace serves there without it, so the ALB could choose it for that host.
"""

from collections.abc import Mapping

from pkg.building.context import Facts
from pkg.ingress.rules import ListenerPart
from pkg.model.owner import Owner
from pkg.model.routing import covers_host, hosts_of_rules
from pkg.model.stack import Listener


def without_rivals(parts: Mapping[Owner, ListenerPart], live: Listener | None, facts: Facts) -> dict[Owner, list[str]]:
    """Returns each member's certificates. A rival stays if it serves already, or if a host would have no other."""
    chosen = {owner: list(part.certificates) for owner, part in parts.items()}
    listed = live.certificates if live else ()

    def covers(arn: str, host: str) -> bool:
        return any(covers_host(name, host) for name in facts.known_names(arn))

    def is_rival(arn: str, owner: Owner) -> bool:
        neighbours = (other for other in parts if other.namespace != owner.namespace and arn not in chosen[other])
        return any(covers(arn, host) for other in neighbours for host in hosts_of_rules(parts[other].rules))

    def is_spare(arn: str, owner: Owner) -> bool:
        others = [other for other in chosen[owner] if other != arn]
        hosts = (host for host in parts[owner].discovered_for if covers(arn, host))
        return all(any(covers(other, host) for other in others) for host in hosts)

    # A certificate that one member leaves out may become a rival for that member's hosts, so this is repeated.
    has_changed = True
    while has_changed:
        has_changed = False
        for owner, part in parts.items():
            for arn in part.discovered:
                if arn in chosen[owner] and arn not in listed and is_spare(arn, owner) and is_rival(arn, owner):
                    chosen[owner].remove(arn)
                    has_changed = True
    return chosen
