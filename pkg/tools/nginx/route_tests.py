"""Tests for `lbc route --tests`: one request for each rule, with the answer that the proof has found."""

from collections.abc import Iterator
from urllib.parse import urlunsplit

from pkg.k8s.meta import Json
from pkg.model.evaluation import Request
from pkg.model.network import is_address
from pkg.model.routing import SOURCE_IP
from pkg.model.traffic import Hop
from pkg.tools.migrate.objects import compact
from pkg.tools.nginx.proof import HostProof


def route_tests(proof: HostProof, via: str) -> Iterator[Json]:
    seen = set()
    for request in proof.requests:
        hop = proof.after.hop(request)
        is_meant = proof.before.listener_for(request) and request.path.isascii() and not set(request.path) & set("#? ")
        if is_meant and not hop.refused and (request.port, id(hop.rule)) not in seen:
            seen.add((request.port, id(hop.rule)))
            yield _test(request, hop, via)


def _test(request: Request, hop: Hop, via: str) -> Json:
    expected: str | int | None = hop.location or hop.status
    if hop.backends:
        expected = hop.backends[0].group.partition(":")[0]
    source, is_tested = request.source or "", hop.rule and hop.rule.condition(SOURCE_IP)
    return compact(
        url=urlunsplit((request.scheme, request.host, request.path, request.query, "")),
        method="" if request.method == "GET" else request.method,
        headers=dict(request.headers),
        sourceIP=source if is_address(source) and (is_tested or source != "0.0.0.0") else "",
        via=via,
        expect=expected,
    )
