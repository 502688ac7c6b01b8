"""The `lbc` command, in this process."""

import json
import tempfile
from pathlib import Path

import yaml
from click.testing import CliRunner

from controller.commands.cli import main

_VERSIONS = {
    "networking.k8s.io/v1": ("Ingress", "IngressClass"),
    "apps/v1": ("Deployment",),
    "gateway.networking.k8s.io/v1": ("GatewayClass", "Gateway", "HTTPRoute"),
    "gateway.k8s.aws/v1beta1": ("LoadBalancerConfiguration", "TargetGroupConfiguration"),
    "aga.k8s.aws/v1beta1": ("GlobalAccelerator",),
    "elbv2.k8s.aws/v1beta1": ("IngressClassParams", "TargetGroupBinding"),
}


def lbc(*arguments, **keywords):
    return CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False, **keywords)


def as_yaml(*objects):
    versions = {kind: version for version, kinds in _VERSIONS.items() for kind in kinds}
    return yaml.safe_dump_all({"apiVersion": versions.get(obj["kind"], "v1")} | obj for obj in objects)


def plan(*objects, flags=()):
    """The JSON plan of these manifests."""
    return json.loads(lbc("plan", "-f", "-", "-o", "json", *flags, input=as_yaml(*objects)).stdout)


def change(old, new, *flags):
    """The JSON plan from some manifests to others, with its exit code as `exit`."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "old.yaml").write_text(as_yaml(*old))
        result = lbc("plan", "--from", folder, "-f", "-", "-o", "json", *flags, input=as_yaml(*new))
    return json.loads(result.stdout) | {"exit": result.exit_code}
