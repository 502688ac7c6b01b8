"""The Argo CD health check agrees with the status that the controller writes. Argo CD runs Lua 5.1."""

import pytest
from lupa.lua51 import LuaRuntime

from pkg.k8s.ingress import Ingress
from pkg.k8s.meta import Meta
from pkg.k8s.status_annotation import status_text

from .files import CONFIG

JUDGED = {"alb.ingress.kubernetes.io/tags": "team=café", "lbc/resync": "1", "example.com/note": "a"}


@pytest.mark.parametrize(
    ("reason", "edit", "generation", "health"),
    [
        ("Applied", {}, 1, "Healthy"),
        ("Applied", {"example.com/note": "b"}, 1, "Healthy"),
        ("Applied", {"lbc/resync": "2"}, 1, "Progressing"),
        ("Applied", {}, 2, "Progressing"),
        ("Switching", {}, 1, "Progressing"),
        ("Paused", {}, 1, "Suspended"),
        ("Invalid", {}, 1, "Degraded"),
        (None, {}, 1, "Progressing"),
    ],
)
def test_the_health_of_an_ingress(reason, edit, generation, health):
    judged = Ingress(Meta(generation=1, annotations=JUDGED))
    status = {"lbc/status": status_text(judged, reason, 'it says "applied":true')} if reason else {}
    metadata = {"generation": generation, "annotations": JUDGED | edit | status}
    lua = LuaRuntime()
    lua.globals().obj = lua.table_from({"kind": "Ingress", "metadata": metadata}, recursive=True)
    assert lua.execute((CONFIG / "monitoring/argocd-health.lua").read_text()).status == health
