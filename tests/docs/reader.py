"""Does what a page tells its reader to do: in a folder, and if need be in a real cluster with a sandboxed account."""

import contextlib
import os
import re
import shlex
import string
import subprocess
import time

import yaml

from pkg.sandbox.data_plane.plane import DataPlane
from tests.conftest import ROOT
from tests.docs.pages import shows
from tests.harness.cli import lbc
from tests.harness.kube_proxy import KubeProxy

SAMPLE = (ROOT / "config/samples/ingress.yaml").read_text()
_TERRAFORMS_GROUP = "arn:aws:elasticloadbalancing:us-west-2:123456789012:targetgroup/storefront/0123456789abcdef"
_LIVE_COMMANDS = {"explain", "doctor", "list", "history", "--live"}


class Reader:
    """Has no cluster. `lbc` runs in this process, and any other command in bash."""

    def __init__(self, folder):
        self.folder = folder
        self.variables = {"PATH": os.environ["PATH"], "HOME": str(folder)}
        (folder / "config").symlink_to(ROOT / "config")

    def follow(self, command):
        return self.run(command.line)

    def run(self, line):
        """Returns what a terminal would show."""
        if line.startswith("lbc "):
            words = shlex.split(string.Template(line).substitute(self.variables), comments=True)
            with contextlib.chdir(self.folder):
                printed = self._lbc(words[1:]).output
        elif assignment := re.fullmatch(r"(\w+)=\$\((.*)\)", line):
            self.variables[assignment[1]] = self._bash(assignment[2])
            printed = ""
        else:
            printed = self._bash(line)
        return "".join(f"{row.rstrip()}\n" for row in printed.rstrip().splitlines())

    def _lbc(self, words):
        return lbc(*words)

    def _bash(self, line):
        command = ["bash", "-c", f"exec 2>&1; {line}"]
        return subprocess.run(command, cwd=self.folder, env=self.variables, stdout=subprocess.PIPE, text=True).stdout


class ClusterReader(Reader):
    """Has what `make dev` gives, and lets the controller come to rest after each write."""

    def __init__(self, folder, lab, cleanup):
        super().__init__(folder)
        self.lab = lab
        lab.kubelet.time_scale = 0  # a deleted pod goes at once
        proxy = cleanup.enter_context(DataPlane(lab.sandbox, KubeProxy(lab.api, lab.kubelet).answer_at)).url
        self.variables |= {"KUBECONFIG": str(lab.plane.kubeconfig), "no_proxy": "127.0.0.1"}
        self.variables["KUBECACHEDIR"] = str(lab.plane.kubeconfig.parent / "kubectl-cache")  # one for all pages
        self.variables |= {"http_proxy": proxy, "https_proxy": proxy}
        # Events outlive the test that caused them, and `lbc history` would show them.
        for namespace in {event["metadata"]["namespace"] for event in lab.api.list("Event")}:
            lab.api.request("DELETE", f"/api/v1/namespaces/{namespace}/events?labelSelector=lbc%2Fhistory")
        lab.start("--keep-old-rules-for=5m", webhooks=True)

    def follow(self, command):
        """Events and health follow a write by a moment, so `lbc` is asked again until it prints what is shown."""
        deadline = time.monotonic() + (10 if command.line.startswith("lbc ") else 0)
        while not shows(command.shown, printed := self.run(command.line)) and time.monotonic() < deadline:
            self.lab.settle()
        return printed

    def run(self, line):
        printed = super().run(line)
        if re.match(r"kubectl (apply|annotate|delete|scale)", line):
            self.lab.settle()
        return printed

    def _lbc(self, words):
        if not _LIVE_COMMANDS & set(words):
            return lbc(*words)
        # On a real cluster the commands take these flags from the controller's Deployment.
        flags = [*self.lab.flags()[:6], f"--kubeconfig={self.lab.plane.kubeconfig}"]
        return lbc(*words, *flags, env={"AWS_ENDPOINT_URL": self.lab.sandbox.serve()})

    def arrange(self, name):
        """Does what a page's `<!-- given: NAME -->` asks for."""
        sandbox = self.lab.sandbox
        match name:
            case "the sample":
                self.run("kubectl apply -f config/samples/ingress.yaml")
            case "the sample's Services":
                for obj in yaml.safe_load_all(SAMPLE):
                    if obj["kind"] != "Ingress":
                        self.lab.apply(obj | {"metadata": obj["metadata"] | {"namespace": "default"}})
            case "a certificate":
                sandbox.add_certificate("*.example.com")
            case "Terraform's target group":
                _add_terraforms_balancer(sandbox)
            case "a health check that was changed by hand":
                groups = sandbox.call("elbv2", "DescribeTargetGroups")["TargetGroups"]
                (arn,) = (group["TargetGroupArn"] for group in groups if "storefro" in group["TargetGroupName"])
                sandbox.call("elbv2", "ModifyTargetGroup", TargetGroupArn=arn, HealthCheckPath="/wrong")
            case "the move is over":
                self.lab.clock.skip(3600)
                self.lab.settle()
            case _:
                raise AssertionError(f"no such given: {name}")


def _add_terraforms_balancer(sandbox):
    """An ALB that forwards to an empty target group, with the ids that the page names."""
    group = sandbox.add_target_group(arn=_TERRAFORMS_GROUP)
    sandbox.add_security_group(id="sg-0123456789abcdef0", name="edge-alb")
    balancer = sandbox.add_load_balancer("edge", {80: "HTTP"})
    (listener,) = sandbox.call("elbv2", "DescribeListeners", LoadBalancerArn=balancer)["Listeners"]
    forward = [{"Type": "forward", "TargetGroupArn": group}]
    sandbox.call("elbv2", "ModifyListener", ListenerArn=listener["ListenerArn"], DefaultActions=forward)
