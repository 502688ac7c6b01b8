"""What `lbc doctor` says would not survive a rollback to upstream."""

import pytest

from pkg.tools.diagnose.account_checks import beyond_upstream
from tests.harness.manifests import ingress, tls_secret
from tests.harness.simulation import Simulation

from .test_objects import dry_run

HOST = "shop.example.com"
PATHS = {"/": "red"}
_HOSTS = [{"field": "host-header", "hostHeaderConfig": {"values": [f"{name}.example.com" for name in "abcdef"]}}]
_TLS = {"annotations": {"listen-ports": [{"HTTPS": 443}]}, "tls": [{"hosts": [HOST], "secretName": "tls"}]}


@pytest.mark.parametrize(
    ("feature", "settings"),
    [
        (None, {"annotations": {"lbc/retain": "false"}}),
        ("lbc/retain", {"annotations": {"lbc/retain": "true"}}),
        ("lbc/merge-rules", {"annotations": {"lbc/merge-rules": "true"}}),
        ("rules of more than five values", {"annotations": {"conditions.red": _HOSTS}}),
        ("import of TLS Secrets", _TLS),
    ],
)
def test_an_object_is_listed_with_what_upstream_lacks(feature, settings):
    world = Simulation(import_tls_secrets=True)
    world.add_backend("red")
    world.cluster.apply(tls_secret("tls", HOST))
    world.cluster.apply(ingress(paths=PATHS, **settings))
    world.run(10)
    run = dry_run(world)
    with world._running():
        run.finish(stacks_only=True)
        (step,) = beyond_upstream(run)
    assert step.text.startswith(f"Upstream has no {feature}, in use on Ingress shop/web" if feature else "No object")
