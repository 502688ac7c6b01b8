"""A frontend NLB's port 80 is mapped to another port of the ALB, while a client keeps asking."""

import pytest

from tests.harness.journeys import Address, Lost, targets_reached
from tests.harness.manifests import ingress
from tests.harness.simulation import Simulation

HOST = "www.example.com"


def site(ports, mapping, backend="red"):
    annotations = {
        "group.name": "g",
        "listen-ports": [{"HTTP": port} for port in ports],
        "enable-frontend-nlb": "true",
        "frontend-nlb-security-groups": "open",
        "frontend-nlb-listener-port-mapping": mapping,
    }
    return ingress("web", {"/": backend}, host=HOST, annotations=annotations)


class Client:
    """`answers` has each Service that it has reached in turn, or where its request has ended."""

    def __init__(self, *objects):
        self.world = world = Simulation()
        self._services = {world.add_backend(name): name for name in ("red", "green")}
        world.aws.admit(world.sandbox.add_security_group(name="open"), "0.0.0.0/0", 1, 65535)
        world.deploy(*objects)
        shown = world.cluster.stored("Ingress", "web")["status"]["loadBalancer"]["ingress"]
        self._frontend = Address(shown[1]["hostname"])
        self.answers = []
        self.ask()
        world.sandbox.after_call.append(lambda call: call.is_write and self.ask())

    def ask(self):
        with self.world.sandbox.locked() as account:
            try:
                (target,) = targets_reached(account, self._frontend, HOST, 80, "10.0.0.1")
                answer = self._services[target]
            except Lost as lost:
                answer = str(lost)
        if self.answers[-1:] != [answer]:
            self.answers.append(answer)

    def check_that_it_ends_with(self, groups):
        self.world.run(70)
        self.ask()
        assert self.world.cluster.status("web")["applied"] and len(self.world.aws.groups()) == groups


NEIGHBOUR = ingress("other", {"/other": "red"}, annotations={"group.name": "g", "listen-ports": [{"HTTP": 81}]})


@pytest.mark.parametrize(
    ("before", "after", "failing", "groups"),
    [
        ([site([81, 82], "80=81,70=82")], site([81, 82], "80=82,70=81"), "RegisterTargets", 3),
        ([site([81], "80=81")], site([82], "80=82"), "CreateRule", 2),
        ([site([81], "80=81")], site([82], "80=82"), "AuthorizeSecurityGroupIngress", 2),
        ([site([81], "80=81"), NEIGHBOUR], site([82], "80=82"), "RegisterTargets", 4),
    ],
)
def test_no_request_is_lost_while_a_write_fails_and_the_leader_changes(before, after, failing, groups):
    client = Client(*before)
    mend = client.world.aws.fail(failing)
    client.world.deploy(after, seconds=8)
    client.world.restart()
    mend()
    client.check_that_it_ends_with(groups)
    assert client.answers == ["red"]


def test_the_nlb_waits_for_the_new_ports_own_backend():
    client = Client(site([81], "80=81"))
    client.world.add_backend("green", healthy=False)
    client.world.deploy(site([82], "80=82", "green"))
    assert client.answers == ["red"] and "healthy target" in client.world.cluster.status("web")["message"]
    client.world.add_backend("green")
    client.check_that_it_ends_with(groups=2)
    assert client.answers == ["red", "green"] and not [call for call in client.world.writes() if call.error]


@pytest.mark.parametrize(("quota", "value"), [("TooManyListeners", 1), ("TooManyTargetGroups", 2)])
def test_with_no_room_for_both_the_old_group_is_given_the_new_port(quota, value):
    client = Client(site([81], "80=81"))
    client.world.sandbox.quota_values[quota] = value
    client.world.cluster.apply(site([82], "80=82"))
    client.check_that_it_ends_with(groups=2)
    assert client.answers[-1] == "red"
