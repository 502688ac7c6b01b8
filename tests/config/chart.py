"""Renders the Helm chart, and finds things in the result."""

import json
import subprocess

import yaml

from .files import CHART

NAME = "aws-load-balancer-controller"


class Refused(Exception):
    """Helm failed. The message is what it printed."""


class Chart:
    def __init__(self, helm, folder=CHART):
        self._helm, self._folder = helm, folder

    def run(self, *arguments, **values):
        done = subprocess.run(
            [self._helm, *arguments, self._folder, "--values=-"],
            input=json.dumps({"clusterName": "demo"} | values),
            capture_output=True,
            text=True,
            timeout=120,
        )
        if done.returncode:
            raise Refused(done.stderr)
        return done.stdout

    def render(self, *flags, release=NAME, namespace="kube-system", **values):
        text = self.run("template", release, f"--namespace={namespace}", *flags, **values)
        return Rendered(filter(None, yaml.safe_load_all(text)))


class Rendered(list):
    def of(self, *kinds):
        return [found for found in self if found["kind"] in kinds]

    def one(self, kind):
        (found,) = self.of(kind)
        return found

    @property
    def names(self):
        return {(found["kind"], found["metadata"]["name"]) for found in self}

    @property
    def pod(self):
        return self.one("Deployment")["spec"]["template"]["spec"]

    @property
    def container(self):
        return self.pod["containers"][0]

    @property
    def webhooks(self):
        configurations = self.of("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")
        return {hook["name"].split(".")[0]: hook for found in configurations for hook in found["webhooks"]}

    @property
    def grants(self):
        """Each (verb, resource, name) that the roles allow; a name of None means any."""
        return {
            (verb, resource, name)
            for role in self.of("Role", "ClusterRole")
            for rule in role["rules"]
            for verb in rule["verbs"]
            for resource in rule["resources"]
            for name in rule.get("resourceNames", [None])
        }
