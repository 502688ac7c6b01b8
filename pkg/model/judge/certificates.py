"""No namespace puts a second certificate on a host that another serves on the same listener, without its trust.

An ALB chooses among all the certificates that fit a name. So the newcomer's could answer for its neighbour's host,
although it may be private, self-signed or about to expire. A certificate that both have is no rival, and nor is one
that is on the listener already: there we cannot tell who came first.
"""

from collections.abc import Iterator

from pkg.model.intent import CertificateUse, Intent
from pkg.model.judge.case import Breach, Case, Standing
from pkg.model.owner import Owner
from pkg.model.problems import Guarantee
from pkg.model.routing import covers_host, hosts_of_rules


def breaches(case: Case, borrowed: dict[Owner, set[str]]) -> Iterator[Breach]:
    """Also enters in `borrowed` each certificate that covers another's host by its trust."""
    for intent in case.intents.values():
        for use in intent.certificates:
            yield from _breaches_of(case, intent, use, borrowed)


def _breaches_of(case: Case, intent: Intent, use: CertificateUse, borrowed: dict[Owner, set[str]]) -> Iterator[Breach]:
    author, key = intent.owner, f"{use.port}:{use.id}"
    live = case.old.listeners.get(use.port)
    if live is None:
        return
    is_listed = use.arn in live.certificates
    had_leave = is_listed and key in case.judged(author).borrowed
    names = [name for name in use.names if had_leave or not is_listed or name not in use.old_names]
    if not names or not (intent.is_working or had_leave):
        return
    own_hosts = hosts_of_rules(route.rule for route in case.new_routes.get(author, ()))
    for neighbour in case.intents.values():
        if neighbour.owner.namespace == author.namespace or any(map(use.is_same_as, neighbour.certificates)):
            continue
        hosts = [host for host in _served_hosts(case, neighbour, use.port) if _rivals(names, host, own_hosts)]
        if not hosts:
            continue
        if neighbour.trusts_namespace(author.namespace):
            borrowed.setdefault(author, set()).add(key)
            continue
        wrong = f"its certificate for {names[0]} could answer for {hosts[0]}, a host of {neighbour.owner}"
        remedy = (
            "Use that host's certificate, or one for your own hosts alone, "
            f"or have {author.namespace} added to lbc/trust on {neighbour.owner}, its Namespace or its class"
        )
        standing, withdrawn = (Standing.REVOKED, [use.arn]) if had_leave else (Standing.NEW, [])
        yield Breach(Guarantee.INDEPENDENCE, standing, author, "its certificates", wrong, remedy, frozenset(withdrawn))


def _served_hosts(case: Case, intent: Intent, port: int) -> list[str]:
    """Returns the hosts that the member serves on the port, and goes on asking for."""
    if port not in case.served_ports.get(intent.owner, ()):
        return []
    routes = (route for route in case.new_routes.get(intent.owner, ()) if route.listener.port == port)
    return sorted(hosts_of_rules(route.rule for route in routes if route.key in case.old_routes))


def _rivals(names: list[str], host: str, own_hosts: set[str]) -> bool:
    """A host of its own under a neighbour's wildcard is a new host, which needs no trust."""
    return any(covers_host(name, host) or (covers_host(host, name) and name not in own_hosts) for name in names)
