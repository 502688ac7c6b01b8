"""What a developer can ask of the sandbox by HTTP."""

from collections.abc import Callable, Mapping, Sequence
from urllib.parse import unquote

from pkg.k8s.names import is_dns_subdomain
from pkg.sandbox.account import Sandbox
from pkg.sandbox.answering import Reply
from pkg.sandbox.data_plane.entrances import Place


def control(sandbox: Sandbox, ports: Callable[[], Mapping[Place, int]], method: str, path: str) -> Reply:
    noun, _, name = unquote(path).strip("/").partition("/")
    if (method, noun) == ("GET", "listeners"):
        return Reply(200, "".join(_line(place, port) for place, port in ports().items()))
    if (method, noun) == ("PUT", "certificates") and name:
        return _add_certificate(sandbox, name.split(","))
    if (method, noun) == ("PUT", "failing") and name:
        return _fail(sandbox, name)
    if (method, noun) == ("DELETE", "failing") and name:
        sandbox.failing_targets.discard(name)
        return Reply(200)
    return Reply(404, "Try GET /listeners, PUT /certificates/DOMAIN, or PUT or DELETE /failing/ADDRESS.\n")


def _line(place: Place, local_port: int) -> str:
    suffix = "/udp" if place.transport == "udp" else ""
    return f"{place.host}:{place.port}{suffix} 127.0.0.1:{local_port}\n"


def _add_certificate(sandbox: Sandbox, domains: Sequence[str]) -> Reply:
    for domain in domains:
        if not is_dns_subdomain(domain.removeprefix("*.")):
            return Reply(400, f"{domain!r} is not a domain name. Write it in lower-case ASCII.\n")
    return Reply(200, sandbox.add_certificate(*domains) + "\n")


def _fail(sandbox: Sandbox, target: str) -> Reply:
    with sandbox.locked() as account:
        known = {id for group in account.target_groups.values() for id, _ in group.targets}
    if target not in known:
        return Reply(400, f"{target!r} is not a registered target. These are: {', '.join(sorted(known))}\n")
    sandbox.failing_targets.add(target)
    return Reply(200)
