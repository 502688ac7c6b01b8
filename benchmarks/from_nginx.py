"""`make bench ARGS=nginx`: `lbc migrate --from-nginx`, from its start to its end."""

import resource
import subprocess
import sys
import tempfile
import time

from tests.harness.cli import as_yaml
from tests.harness.manifests import service
from tests.pkg.tools.nginx.inputs import in_namespace, nginx_ingress, workload

# Four Ingresses share each host.
_PATHS = [
    {"path": "/", "proxy_body_size": "10m"},
    {"path": "/admin", "whitelist_source_range": "198.51.100.0/24,10.0.0.0/8"},
    {"path": "/docs", "proxy_read_timeout": "120"},
    {"path": "/api"},
]
_REWRITE = {"path": "/api(/|$)(.*)", "path_type": "ImplementationSpecific", "rewrite_target": "/$2"}


def _objects(number):
    """Three hosts in four have TLS, and one in three has a rewrite, which makes its paths regular expressions."""
    host, place = divmod(number, len(_PATHS))
    name, namespace = f"app{number}", f"team{host % 50}"
    settings = _REWRITE if place == 3 and host % 3 == 0 else _PATHS[place]
    yield nginx_ingress(name, host=f"h{host}.example.com", tls=bool(host % 4), namespace=namespace, **settings)
    yield in_namespace(service(name), namespace)
    yield workload(name, namespace, readinessProbe={"httpGet": {"path": "/ready", "port": 8080}})


def measure(size):
    text = as_yaml(*(obj for number in range(size) for obj in _objects(number)))
    with tempfile.TemporaryDirectory() as folder:
        arguments = "migrate", "--from-nginx", "-f", "-", "--output-dir", folder, "--accept-differences"
        started, cpu_before = time.monotonic(), _cpu_seconds()
        done = subprocess.run(
            [sys.executable, "-m", "controller", *arguments], input=text, text=True, capture_output=True, check=True
        )
    assert f"{size} exact" in done.stderr
    name = f"migrate {size} Ingresses from nginx"
    return {f"{name}: seconds": time.monotonic() - started, f"{name}: CPU seconds": _cpu_seconds() - cpu_before}


def _cpu_seconds():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
