"""What the tests run against. They look only through kubectl, AWS's API and HTTP."""

import contextlib
import http.client
import json
import secrets
import subprocess
import time
from functools import cache

import botocore.exceptions
import botocore.session
import urllib3

TAG = "lbc-e2e"


class Target(contextlib.ExitStack):
    """Whatever a test makes in AWS by itself goes when this is closed, and so does its namespace."""

    def __init__(self, kubectl, vpc_id, subnets, source_cidr, patience, proxy=None):
        """`patience` is the longest wait in seconds. Only the sandbox has a `proxy`."""
        super().__init__()
        self.name = f"{TAG}-{secrets.token_hex(3)}"  # of the namespace, and the value of the tag
        self.tags = [{"Key": TAG, "Value": self.name}]
        self.vpc_id = vpc_id
        self.subnets = subnets
        self.source_cidr = source_cidr
        self.is_sandbox = proxy is not None
        self.findings = {}  # what AWS has answered to each open question
        self.aws = cache(botocore.session.Session().create_client)
        self._kubectl = kubectl
        self._patience = patience
        self._proxy = proxy
        self._http = urllib3.ProxyManager(proxy) if proxy else urllib3.PoolManager()

    def open_namespace(self):
        self.callback(
            self.kubectl, "delete", "namespace", self.name, "--ignore-not-found", f"--timeout={self._patience}s"
        )
        self.kubectl("create", "namespace", self.name)

    def kubectl(self, *arguments, text=None):
        command = [*self._kubectl, f"--namespace={self.name}", *arguments]
        done = subprocess.run(command, input=text, capture_output=True, text=True, start_new_session=True)
        assert done.returncode == 0, f"kubectl {' '.join(arguments)}: {done.stderr}"
        return done.stdout

    def apply(self, *objects):
        self.kubectl("apply", "-f", "-", text=json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))

    def get(self, kind, name):
        return json.loads(self.kubectl("get", kind, name, "-o", "json"))

    def address(self, kind, name):
        def shown():
            status = self.get(kind, name).get("status", {})
            entries = status.get("addresses") or status.get("loadBalancer", {}).get("ingress") or [{}]
            return entries[0].get("hostname") or entries[0].get("value")

        return self.until(shown, f"an address on {kind} {name}")

    def request(self, address, host="e2e.example", path="/", port=80):
        """The response, or None if there is none. Each request has a connection of its own."""
        headers = {"Host": host, "Connection": "close"}
        with contextlib.suppress(urllib3.exceptions.HTTPError):
            return self._http.request(
                "GET", f"http://{address}:{port}{path}", headers=headers, timeout=5, retries=False
            )

    def status_of(self, address, path):
        """The status for a path that is sent as it is spelt. urllib3 would normalise it."""
        proxy = self._proxy and urllib3.util.parse_url(self._proxy).netloc
        with contextlib.closing(http.client.HTTPConnection(proxy or address, timeout=5)) as connection:
            connection.request("GET", f"http://{address}{path}" if proxy else path)
            return connection.getresponse().status

    def answerer(self, *request, **more):
        """The name of the Deployment whose pod answers; else the status, or None."""
        response = self.request(*request, **more)
        return response and (response.data.decode().split("-")[0] if response.status == 200 else response.status)

    def until(self, condition, what):
        deadline = time.monotonic() + self._patience
        while not (value := condition()):
            assert time.monotonic() < deadline, f"waited in vain for {what}"
            time.sleep(0.1 if self.is_sandbox else 3)
        return value

    def watch(self, observe, seconds):
        """The different values that are observed in that long. The sandbox is twenty times as quick."""
        deadline, seen = time.monotonic() + seconds / (20 if self.is_sandbox else 1), [observe()]
        while time.monotonic() < deadline:
            time.sleep(0.05 if self.is_sandbox else 1)
            seen.append(observe())
        return list(dict.fromkeys(seen))

    def delete_later(self, stack, call, **parameters):
        """AWS takes a while to notice that a resource is no longer in use."""
        in_use = "ResourceInUse", "ResourceInUseException", "DependencyViolation"
        stack.callback(self.until, lambda: error_code(call, **parameters) not in in_use, f"{parameters} to be free")


def error_code(call, **parameters):
    """None if AWS takes the call."""
    try:
        call(**parameters)
    except botocore.exceptions.ClientError as error:
        return error.response["Error"]["Code"]
    return None
