"""Steady requests through the sandbox's data plane, and a count of their answers."""

import collections
import hashlib
import http.client
import ssl
import threading
from typing import NamedTuple
from urllib.parse import urlsplit

_TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
# An answer names its certificate instead, so that a change of certificate counts as a loss.
_TLS.check_hostname, _TLS.verify_mode = False, ssl.CERT_NONE


class Probe(NamedTuple):
    address: str
    port: int = 80
    host: str = "example.com"

    def answer(self, proxy):
        """The status, the Deployment that answered and the certificate, or the error."""
        connection = http.client.HTTPConnection(urlsplit(proxy).netloc, timeout=20)
        connection.set_tunnel(self.address.lower(), self.port)
        certificate = ""
        try:
            connection.connect()
            if self.port == 443:
                connection.sock = _TLS.wrap_socket(connection.sock, server_hostname=self.host)
                certificate = hashlib.sha256(connection.sock.getpeercert(binary_form=True)).hexdigest()[:8]
            connection.request("GET", "/", headers={"Host": self.host})
            response = connection.getresponse()
            return f"{response.status} {response.read().decode().partition('-')[0]} {certificate}".strip()
        except (OSError, http.client.HTTPException) as error:
            return type(error).__name__
        finally:
            connection.close()


def is_served(answer):
    """Whether a pod answered, or the load balancer sent the client to sign in."""
    return answer.startswith(("200", "302"))


class Traffic(threading.Thread):
    """Sends each of `probes` in turn, from entry to exit. What each gets at first is what it must go on getting."""

    def __init__(self, proxy, probes):
        super().__init__(daemon=True)
        self._proxy, self._probes = proxy, probes
        self._stopping = threading.Event()
        self.expected = {name: probe.answer(proxy) for name, probe in probes.items()}
        assert all(map(is_served, self.expected.values())), self.expected
        self.sent = 0
        self.lost = collections.Counter()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self._stopping.set()
        self.join()

    def run(self):
        while not self._stopping.wait(0.1):
            for name, probe in self._probes.items():
                self.sent += 1
                if (answer := probe.answer(self._proxy)) != self.expected[name]:
                    self.lost[name, answer] += 1
