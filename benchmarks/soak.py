"""`make soak`: steady churn and one fault after another. It must converge after each, and leak nothing."""

import contextlib
import itertools
import random
import signal
import time

import click

from benchmarks.measuring import member, own_lab, usage
from pkg.sandbox.account import AwsFault
from tests.harness.admin_api import ApiError
from tests.harness.manifests import deployment, service
from tests.harness.relay import Relay
from tests.harness.waiting import wait_for


class Soak(contextlib.ExitStack):
    """Two replicas behind a relay. Each fault is a method that churns for about `seconds` while the fault lasts."""

    def __init__(self, lab, size):
        super().__init__()
        self.lab, self.size, self.chance = lab, size, random.Random(0)
        self.relay = self.enter_context(Relay(lab.plane))
        self.paths, self.replicas = {}, {}
        for number in range(size):
            lab.apply(service(f"s{number}", type="ClusterIP"))
            self._change(number)
        self.processes = [self._spawn() for _ in range(2)]
        self.converge()

    def _spawn(self):
        return self.lab.spawn(f"--kubeconfig={self.relay.kubeconfig_for(self.lab.token)}", "--audit-period=1m")

    def _change(self, number):
        path, replicas = f"/v{self.chance.randrange(1000)}", self.chance.randint(1, 3)
        self.lab.apply(member(number, path, group_size=2), deployment(f"s{number}", replicas))
        self.paths[number], self.replicas[number] = path, replicas

    def churn(self, seconds):
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            self._change(self.chance.randrange(self.size))
            time.sleep(0.25)  # the pace of the load, not a wait for anything

    def leader(self):
        def leads(process):
            terms = [line for line in process.logs() if "the leader" in line["msg"]]
            return terms and "became" in terms[-1]["msg"] and terms[-1]["identity"] == self.lab.leader()

        return wait_for(lambda: next(filter(leads, self.processes), None), 60)

    def _converged(self):
        aws, pods = self.lab.aws, self.lab.list("Pod")
        with contextlib.suppress(AwsFault):  # something may go while it is being read
            rules = [r for b in aws.balancers() for one in aws.listeners(b).values() for r in aws.rules(one)]
            conditions = [str(rule["Conditions"]) for rule in rules if not rule["IsDefault"]]
            served = all(any(f"h{n}." in c and f"'{p}'" in c for c in conditions) for n, p in self.paths.items())
            exact = len(conditions) == 2 * self.size and len(aws.groups()) == self.size
            addresses = {pod["status"].get("podIP") for pod in pods}
            return served and exact and len(pods) == sum(self.replicas.values()) and aws.targets() == addresses

    def converge(self):
        wait_for(lambda: time.sleep(0.2) or self._converged(), 180)

    def clean_up(self):
        for number in range(self.size):
            self.lab.delete("Ingress", f"app{number}")
        wait_for(lambda: not self.lab.leftovers(), 120)

    def _refusing(self, code, share, seconds, hooks):
        def refuse(call):
            if self.chance.random() < share:
                raise AwsFault(code)

        hooks.append(refuse)
        self.churn(seconds)
        hooks.remove(refuse)

    def aws_errors(self, seconds):
        self._refusing("InternalFailure", 0.4, seconds, self.lab.sandbox.after_call)

    def throttling(self, seconds):
        self._refusing("Throttling", 0.8, seconds, self.lab.sandbox.before_call)

    def expired_credentials(self, seconds):
        self._refusing("ExpiredToken", 1, seconds, self.lab.sandbox.before_call)

    def silent_connections(self, seconds):
        self.relay.go_silent(only_existing=True)
        self.churn(seconds)
        self.converge()
        self.relay.resume()

    def api_server_restart(self, seconds):
        """The new server remembers no event from before its start, so the watches that were behind expire."""
        self.relay.drop_connections(refuse_new=True)
        self.churn(seconds)
        self.lab.plane.stop_api_server()
        self.lab.plane.start_api_server()
        self.relay.resume()
        wait_for(self._api_answers)

    def _api_answers(self):
        with contextlib.suppress(ApiError):
            return self.lab.list("Ingress")

    def kill(self, seconds):
        self.churn(seconds / 2)
        (leader := self.leader()).kill()
        self.processes = [process for process in self.processes if process is not leader] + [self._spawn()]
        self.churn(seconds / 2)

    def frozen_leader(self, seconds):
        (frozen := self.leader()).send_signal(signal.SIGSTOP)
        self.churn(seconds)
        wait_for(lambda: self.leader() is not frozen, 60)
        self.converge()
        calls, lines = len(self.lab.sandbox.calls), len(frozen.logs())
        frozen.send_signal(signal.SIGCONT)
        wait_for(lambda: any("no longer the leader" in line["msg"] for line in frozen.logs()[lines:]))
        assert not [call for call in self.lab.sandbox.calls[calls:] if call.is_write], "it wrote after waking"


@click.command()
@click.option("--minutes", default=20.0)
def main(minutes):
    with own_lab() as lab, Soak(lab, size=20) as soak:
        faults = [soak.aws_errors, soak.throttling, soak.expired_credentials, soak.api_server_restart]
        faults += [soak.silent_connections, soak.frozen_leader]
        started = time.monotonic()
        # Only at the start, so that the same two processes are measured from then on.
        for fault in itertools.chain([soak.kill], itertools.cycle(faults)):
            if (elapsed := time.monotonic() - started) > minutes * 60:
                break
            fault(15)
            soak.churn(10)
            soak.converge()
            both = [f"{found.resident_mib:.0f} MiB, {found.threads} threads" for found in map(usage, soak.processes)]
            print(f"{elapsed / 60:5.1f} min  {fault.__name__:<20} {'; '.join(both)}", flush=True)
        soak.clean_up()
        print(f"Converged after every fault, with nothing left. AWS calls: {len(lab.sandbox.calls)}")


if __name__ == "__main__":
    main()
