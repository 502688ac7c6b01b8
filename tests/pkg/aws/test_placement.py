"""Instance metadata, from a fake on loopback."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from pkg.aws.placement import find_region, find_vpc
from pkg.model.problems import ConfigError

PAGES = {"placement/region": "eu-north-1", "mac": "0a:00", "network/interfaces/macs/0a:00/vpc-id": "vpc-0123"}


class Metadata(BaseHTTPRequestHandler):
    def do_PUT(self):
        self.answer(200, "token")

    def do_GET(self):
        has_token = self.headers["x-aws-ec2-metadata-token"] == "token"
        self.answer(200 if has_token else 401, PAGES[self.path.removeprefix("/latest/meta-data/")])

    def answer(self, status, text):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(text.encode())


def test_region_and_vpc_come_from_instance_metadata(monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Metadata) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.delenv("AWS_EC2_METADATA_DISABLED")
        found = find_region(""), find_vpc(None, "", {})
        server.shutdown()
    assert found == ("eu-north-1", "vpc-0123")


def test_without_it_the_flag_is_named():
    with pytest.raises(ConfigError, match="--aws-region"):
        find_region("")
