"""`make bench`: what a fleet of Ingresses and a crowd of pods cost a real controller process."""

import itertools
import json
import multiprocessing
import os
import ssl
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click
import urllib3

from benchmarks import from_nginx
from benchmarks.measuring import member, own_lab, usage
from tests.harness.cli import as_yaml
from tests.harness.kubelet import MANUAL_LABEL
from tests.harness.manifests import binding, deployment, ingress, pod, service
from tests.harness.waiting import wait_for


def show(name, value):
    print(f"{name:<52}{value:10.2f}", flush=True)


class Meter:
    """Seconds and AWS calls since it was made."""

    def __init__(self, lab):
        self._calls, self._first, self.started = lab.sandbox.calls, len(lab.sandbox.calls), time.monotonic()

    def until(self, operation, count=1):
        def done():
            found = [call for call in self._calls[self._first :] if call.operation == operation and not call.error]
            return found[count - 1 : count]

        return wait_for(done, 3000)[0].at - self.started

    def calls(self, quiet=5):
        wait_for(lambda: time.monotonic() - self._calls[-1].at > quiet, 3000)
        return len(self._calls) - self._first


def time_webhooks(lab, process, stop, results):
    """In a process of its own, or it would also time its waits for the interpreter, which the sandbox keeps busy."""
    context = ssl.create_default_context(cafile=lab.plane.cert_dir / "tls.crt")
    pool = urllib3.HTTPSConnectionPool("127.0.0.1", process.ports["webhooks"], ssl_context=context)
    reviews = {
        "a pod with no load balancer": ("/mutate-v1-pod", pod(app="inner")),
        "a pod with one": ("/mutate-v1-pod", pod(app="s1")),
        "an Ingress": ("/validate-networking-v1-ingress", member(1, "/more")),
    }
    milliseconds = {name: [] for name in reviews}
    for name, (path, obj) in itertools.cycle(reviews.items()):
        if stop.wait(0.05):
            break
        obj["metadata"]["namespace"] = lab.namespace
        request = {"uid": "1", "operation": "CREATE", "namespace": lab.namespace, "object": obj}
        started = time.monotonic()
        answer = pool.request("POST", path, json={"apiVersion": "admission.k8s.io/v1", "request": request})
        milliseconds[name].append((time.monotonic() - started) * 1000)
        assert json.loads(answer.data)["response"]["allowed"]
    results.put(milliseconds)


def registration(lab, name, app):
    meter = Meter(lab)
    lab.apply(pod(name, app=app))
    return meter.until("RegisterTargets")


@click.group(invoke_without_command=True)
@click.pass_context
def main(context):
    """Without a command, runs them all."""
    for command in () if context.invoked_subcommand else (fleet, weights, pods, plan, nginx):
        context.invoke(command)


@main.command()
@click.option("--size", default=200)
@click.option("--limits/--no-limits", default=True, help="AWS's rate limits, and 40 ms for each call.")
def fleet(size, limits):
    """Ingresses in groups of ten, each with a Service and a pod."""
    flags = [f"--aws-rate-scale={int(limits)}", "--webhook-bind-address=127.0.0.1", "--audit-period=0"]
    with own_lab() as lab:
        lab.sandbox.throttled, lab.sandbox.latency, lab.sandbox.quotas = limits, 0.04 * limits, False
        for number in range(size):
            lab.apply(service(f"s{number}", type="ClusterIP"), pod(f"s{number}", app=f"s{number}"), member(number))
        wait_for(lambda: time.sleep(1) or sum(bool(s.get("endpoints")) for s in lab.list("EndpointSlice")) == size, 900)
        lab.apply(service("inner", type="ClusterIP"))
        meter, process = Meter(lab), lab.spawn(*flags)
        forking = multiprocessing.get_context("fork")
        stop, results = forking.Event(), forking.Queue()
        prober = forking.Process(target=time_webhooks, args=(lab, process, stop, results))
        prober.start()
        show("create: seconds", max(meter.until("RegisterTargets", size), meter.until("CreateRule", size)))
        stop.set()
        waits = results.get(timeout=60)
        prober.join()
        show("create: AWS calls", meter.calls())
        show("create: CPU seconds", usage(process).cpu_seconds)
        for name, milliseconds in waits.items():
            show(f"review of {name}: median ms", statistics.median(milliseconds))
            show(f"review of {name}: p99 ms", statistics.quantiles(milliseconds, n=100, method="inclusive")[98])
        meter = Meter(lab)
        show("pod to target: median seconds", statistics.median(registration(lab, f"p{n}", f"s{n}") for n in range(15)))
        show("pod to target: AWS calls", meter.calls() / 15)
        meter = Meter(lab)
        lab.apply(member(5, "/new"))
        show("edit one path: seconds", meter.until("CreateRule"))
        show("edit one path: AWS calls", meter.calls())
        process.terminate()
        process.wait()
        meter, process = Meter(lab), lab.spawn(*flags)
        meter.until("DescribeTargetHealth", size)
        show("restart: AWS calls", meter.calls(10))
        show("restart: CPU seconds", usage(process).cpu_seconds)
        show("resident MiB", usage(process).resident_mib)
        process.terminate()
        process.wait()
        lab.sandbox.throttled = False
        app = lab.start()
        lab.settle(patience=0, timeout=3000)
        before, period = len(lab.sandbox.calls), app.options.tuning.audit_period
        for _ in range(10):  # in steps, since the health watch comes more often than the audit
            lab.clock.skip(period / 10)
            lab.settle(patience=0, timeout=3000)
        show("audit and health watch: AWS calls per period", len(lab.sandbox.calls) - before)


@main.command()
@click.option("--rollouts", default=20)
def weights(rollouts):
    """Ten changes of a canary's weight, under AWS's rate limits, while other Deployments roll out behind gates."""

    def canary(weight):
        groups = [{"serviceName": f"s{n}", "servicePort": 80, "weight": share} for n, share in enumerate((100, weight))]
        action = {"actions.split": {"type": "forward", "forwardConfig": {"targetGroups": groups}}}
        return ingress("canary", {"/": ("split", "use-annotation")}, annotations=action)

    rolling = range(2, rollouts + 2)
    with own_lab() as lab:
        lab.add_namespace(lab.namespace, {"elbv2.k8s.aws/pod-readiness-gate-inject": "enabled"})
        lab.spawn("--aws-rate-scale=1", webhooks=True)
        lab.apply(*(service(f"s{n}") for n in range(rollouts + 2)), canary(1), *map(member, rolling))
        lab.apply(*(deployment(f"s{n}", 8) for n in range(rollouts + 2)))
        wait_for(lambda: all(one["status"].get("readyReplicas") == 8 for one in lab.list("Deployment")), 600)
        Meter(lab).calls(15)
        lab.sandbox.throttled, lab.sandbox.latency, lab.sandbox.seconds_to_healthy = True, 0.04, 5
        lab.apply(
            *(
                deployment(f"s{n}", 8, image="next", strategy={"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}})
                for n in rolling
            )
        )
        seconds = []
        for weight in range(2, 12):
            time.sleep(3)  # the pace of the changes, not a wait for anything
            meter = Meter(lab)
            lab.apply(canary(weight))
            seconds.append(meter.until("ModifyRule"))
        show(
            "rollouts still running", sum(one["status"].get("updatedReplicas", 0) < 8 for one in lab.list("Deployment"))
        )
        show("change of weights: median seconds", statistics.median(seconds))
        show("change of weights: slowest seconds", max(seconds))


@main.command()
@click.option("--size", default=20000)
def pods(size):
    """Pods of about 7 KB that no binding uses, in a namespace that has one, and then 2,000 changes to them."""
    variables = [{"name": f"SETTING_{number}", "value": "x" * 80} for number in range(40)]

    def create(number):
        found = pod(f"p{number}", app="crowd", labels={MANUAL_LABEL: "true"})
        found["spec"]["containers"][0]["env"] = variables
        lab.apply(found)

    def touch(number):
        lab.patch("Pod", f"p{number % size}", {"status": {"message": str(number)}}, "status")

    with own_lab() as lab, ThreadPoolExecutor(8) as pool:
        list(pool.map(create, range(size)))
        lab.apply(pod(), service(), binding(lab.sandbox.add_target_group(name="web")))
        meter, process = Meter(lab), lab.spawn(wait=False)
        show("start to first target: seconds", meter.until("RegisterTargets"))
        meter.calls()
        show("start: CPU seconds", before := usage(process).cpu_seconds)
        list(pool.map(touch, range(2000)))
        registration(lab, "last", "web")  # its event comes after all the others
        show("CPU ms per pod event", (usage(process).cpu_seconds - before) / 2)
        show("resident MiB", usage(process).resident_mib)
        show("peak resident MiB", usage(process).peak_mib)


def time_command(name, runs, *arguments, exit_code=0):
    """Shows the medians of its seconds and its CPU seconds."""
    seconds, cpu_seconds = [], []
    for _ in range(runs):
        started, before = time.monotonic(), os.times()
        done = subprocess.run([sys.executable, "-m", "controller", *arguments], capture_output=True, text=True)
        seconds.append(time.monotonic() - started)
        after = os.times()
        cpu_seconds.append(after.children_user + after.children_system - before.children_user - before.children_system)
        assert done.returncode == exit_code, done.stdout[-2000:] + done.stderr
    show(f"{name}: seconds", statistics.median(seconds))
    show(f"{name}: CPU seconds", statistics.median(cpu_seconds))


def site(size, group_size, edited=0):
    """Ingresses of 60 paths each, with their Services and Deployments. In the first few, one path is another."""
    paths = [f"/api/p{number}" for number in range(59)]
    for number in range(size // 60):
        own = [*paths[1:], "/new"] if number < edited else paths
        yield from (service(f"s{number}"), deployment(f"s{number}"), member(number, *own, group_size=group_size))


@main.command()
@click.option("--runs", default=1, help="Each figure is the median of so many.")
def plan(runs):
    """The commands, from their start to their end."""
    time_command("--help", runs, "--help")
    time_command("plan the samples", runs, "plan", "-f", "config/samples")
    with tempfile.TemporaryDirectory() as folder:

        def timed(name, new, old=None, *flags, exit_code=0):
            arguments = ["plan", *flags]
            for option, objects in (("--from", old), ("-f", new)):
                if objects:
                    path = Path(folder, f"{option.strip('-')}.yaml")
                    path.write_text(as_yaml(*objects))
                    arguments += [option, path]
            time_command(name, runs, *arguments, exit_code=exit_code)

        for size in (100, 1000):
            objects = [obj for n in range(size) for obj in (member(n), service(f"s{n}"), deployment(f"s{n}"))]
            timed(f"plan {size} Ingresses", objects)
        timed("one edit among 1000 Ingresses", [member(0, "/new"), *objects[1:]], objects)
        for size in (300, 3000):
            timed(f"plan {size} paths", site(size, 1))
            timed(f"one edit among {size} paths", site(size, 1, edited=1), site(size, 1))
        timed("3000 paths, every ALB edited", site(3000, 1, edited=50), site(3000, 1))
        for size in (300, 1500):
            timed(
                f"one edit on one ALB of {size} paths", site(size, 50, edited=1), site(size, 50), "--quota=rules=2000"
            )
        timed("refuse one ALB of 3000 paths", site(3000, 50), exit_code=1)


@main.command()
def nginx():
    """`lbc migrate --from-nginx` on 1,000 Ingresses."""
    for name, value in from_nginx.measure(1000).items():
        show(name, value)


if __name__ == "__main__":
    main()
