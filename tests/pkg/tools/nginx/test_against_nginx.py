"""The independent judge: a real nginx, against the sandbox's data plane with the migration's output deployed.

`NGINX_SEEDS=500 pytest tests/pkg/tools/nginx/test_against_nginx.py` is a longer run.
"""

import os
import random
import re

import pytest

from pkg.sandbox.answering import Answerer
from pkg.tools.nginx.notes import Caveat
from tests.harness.simulation import Simulation
from tests.pkg.tools.nginx.inputs import Migrated, config_map
from tests.pkg.tools.nginx.random_cases import CANARY, SERVICES, random_case, random_request
from tests.pkg.tools.nginx.real_nginx import Configuration, RealNginx

REQUESTS = 400


class Albs:
    """The output, deployed by the controller. DNS leads each host to the group that the report names for it."""

    def __init__(self, migrated):
        self.world = world = Simulation()
        for name in (*SERVICES, CANARY):
            world.add_backend(name)
        world.sandbox.add_certificate("*.example.com", "*.example.org", "*.example.net")
        world.deploy(*migrated.objects)
        for ingress in migrated.objects:
            assert world.cluster.status(ingress["metadata"]["name"])["applied"], world.cluster.events
        names = {address: name for (_, name), address in world._addresses.items()}
        self._answerer = Answerer(lambda address, *_: names[address])
        self.groups = {site.server.host: its.group.name for its in migrated.groups for site in its.group.sites}

    def group_for(self, host):
        return next(filter(None, map(self.groups.get, (host, "*." + host.partition(".")[2], ""))), None)

    def ask(self, group, scheme, request):
        with self.world.sandbox.locked() as account:
            for listener in account.listeners.values():
                tags = account.tags.of(listener.load_balancer.description["LoadBalancerArn"])
                if (tags["ingress.k8s.aws/stack"], listener.description["Protocol"]) == (group, scheme.upper()):
                    reply = self._answerer.reply(account, listener, request)
                    if reply.status == 200:
                        return 200, f"{reply.body.strip()} {reply.headers['X-Sandbox-Url']}"
                    return reply.status, re.sub(r":(80|443)/", "/", reply.headers.get("Location", ""))
        return 404, ""


def excuse(migrated, request, nginx_answer, alb_answer):
    """Returns the words of the report that allow these two answers to differ, or None."""
    status, detail, ingress, has_no_rule = nginx_answer
    is_odd = re.search(r"//|/\.|%", request.path)
    if alb_answer[0] == 200 and status in (401, 403, 405):
        return None
    if status == 308 and alb_answer == (301, detail):
        return Caveat.REDIRECTS.value
    if is_odd:
        return Caveat.SPELLING.value
    if has_no_rule and status in (204, 401, 403) and alb_answer[0] != 200:
        return Caveat.NO_RULE.value
    if alb_answer[0] == 403 and migrated.verdicts.get(ingress, "exact") != "exact":
        return f"Ingress shop/{ingress}: {migrated.verdicts[ingress]}."
    if alb_answer[0] == 403 and "(?!" in migrated.report and request.path.lower().startswith("/api"):
        return "every request that may meet it is refused"
    return None


@pytest.mark.parametrize("seed", range(int(os.environ.get("NGINX_SEEDS", 12))))
def test_each_request_is_answered_as_by_a_real_nginx_or_the_report_says_otherwise(seed, nginx, tmp_path):
    chance = random.Random(seed)
    ingresses, config = random_case(chance)
    migrated = Migrated(*ingresses, config_map(allow_snippet_annotations="true", **config))
    assert not migrated.errors
    albs, configuration = Albs(migrated), Configuration(ingresses, config)
    agreed = 0
    with RealNginx(nginx, tmp_path, configuration) as real:
        for request in (random_request(chance) for _ in range(REQUESTS)):
            scheme = chance.choice(["http", "https"]) if configuration.has_certificate(request.host) else "http"
            expected, got = real.ask(scheme, request), albs.ask(albs.group_for(request.host), scheme, request)
            agreed += expected[:2] == got
            if expected[:2] != got:
                words = excuse(migrated, request, expected, got)
                assert words and words in migrated.report, f"{scheme} {request}: nginx {expected}, the ALB {got}"
    assert agreed > REQUESTS / 4
