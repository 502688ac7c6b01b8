import urllib3

from controller.daemon.server import Server
from pkg.runtime.right_of_way import RIGHT_OF_WAY
from tests.harness.waiting import wait_for


def test_the_server_has_the_right_of_way_only_while_it_is_awake():
    server = Server()
    server.start()
    server.serve_probes(("127.0.0.1", 0), list, lambda: [f"{RIGHT_OF_WAY._takers > 0}"])
    assert urllib3.request("GET", f"http://127.0.0.1:{server.ports['probes']}/readyz").data == b"True"
    wait_for(lambda: not RIGHT_OF_WAY._takers)
    server.stop()
    wait_for(lambda: not RIGHT_OF_WAY._takers)
