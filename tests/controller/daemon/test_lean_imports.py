import http.server
import json
import subprocess
import sys
import threading

import pytest

from controller.daemon.lean_imports import DEFERRED
from tests.harness.kubeconfigs import expired_oidc_user, write_kubeconfig

PRELUDE = """
import sys
from controller.daemon.lean_imports import import_lean
import_lean("kubernetes")
import_lean("aiohttp")
"""


def printed_by(code):
    """In a process of its own, since this one has imported everything."""
    done = subprocess.run([sys.executable, "-c", PRELUDE + code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def token_from(path):
    code = f"print(Client({path!r})._configuration.auth_settings()['BearerToken']['value'])"
    return printed_by(f"from pkg.k8s.client import Client; {code}")[-1]


def test_the_controller_loads_none_of_what_is_deferred(tmp_path):
    path = write_kubeconfig(tmp_path, {"token": "plain"})
    imports = "import controller.daemon.app, controller.webhooks.endpoint"
    code = f"{imports}; controller.daemon.app.Client({path!r}); print(*sys.modules)"
    loaded = set(printed_by(code))
    assert {"kubernetes.config", "aiohttp.web"} <= loaded
    assert not loaded & {"pydantic", "requests", *DEFERRED["kubernetes"], *DEFERRED["aiohttp"]}


def test_each_deferred_module_exists_and_can_be_imported_later():
    names = [name for parts in DEFERRED.values() for name in parts]
    files = printed_by(f"import importlib; print(*(importlib.import_module(name).__file__ for name in {names}))")
    assert sum(file.endswith(".py") for file in files) == len(names)


def test_an_exec_plugin_gives_its_token(tmp_path):
    version = "client.authentication.k8s.io/v1"
    answer = json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": {"token": "from-plugin"}})
    plugin = {"apiVersion": version, "command": sys.executable, "args": ["-c", f"print({answer!r})"]}
    assert token_from(write_kubeconfig(tmp_path, {"exec": plugin})) == "from-plugin"


@pytest.fixture
def issuer():
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            tokens = {"access_token": "a", "id_token": "refreshed", "refresh_token": "r", "token_type": "Bearer"}
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"token_endpoint": f"{url}/token"} | tokens).encode())

        do_POST = do_GET

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield url
        server.shutdown()


def test_an_expired_oidc_token_is_refreshed_through_the_deferred_modules(tmp_path, issuer, monkeypatch):
    monkeypatch.setenv("OAUTHLIB_INSECURE_TRANSPORT", "1")  # the issuer has no TLS
    assert token_from(write_kubeconfig(tmp_path, expired_oidc_user(issuer))) == "refreshed"


def test_the_sandbox_needs_little_of_moto_and_gets_the_rest_when_it_does():
    code = """
from controller.daemon.lean_imports import defer_start
defer_start("moto"), defer_start("moto.core")
from pkg.sandbox.account import Sandbox
from pkg.sandbox.stock import StockMoto
from pkg.sandbox.wire import HttpRequest
Sandbox().add_security_group(None, "a")
print("boto3" in sys.modules)
headers = {"content-type": "application/x-www-form-urlencoded"}
request = HttpRequest("POST", "http://sandbox/", headers, b"Action=ListRoles&Version=2010-05-08")
print(StockMoto("us-west-2").answer(request, "iam", "1" * 12, "2" * 12).status)
"""
    assert printed_by(code) == ["False", "200"]
