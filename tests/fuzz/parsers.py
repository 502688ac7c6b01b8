"""Each parser that we wrote, as a function of bytes that must never raise, with inputs to start from."""

import contextlib
import json
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import click

from pkg.k8s import pod_protobuf
from pkg.k8s.api import PROTOBUF_MAGIC
from pkg.k8s.pods import POD
from pkg.k8s.slim_pod import QUIC_CONTAINERS
from pkg.tools.repository.reading import Request, read_repository
from tests.harness import manifests
from tests.harness.building import build_all
from tests.harness.lab import parse
from tests.pkg.annotations.effects import INGRESS, SERVICE

SAMPLES = Path(__file__).parents[2] / "config" / "samples"


def annotations(data):
    """Each line is `name=value`. It goes on an Ingress and on a Service, and on to the plan and AWS's parameters."""
    given = dict(line.partition("=")[::2] for line in data.decode(errors="replace").split("\n"))
    ingress = manifests.ingress(paths={"/": "web", "/a": ("act", "use-annotation")}, annotations=given)
    build_all(manifests.service(), manifests.service("next"), ingress, manifests.nlb("edge", annotations=given))


def flags(data):
    arguments = data.decode(errors="surrogateescape").split("\n")
    if "--help" not in arguments:
        with contextlib.suppress(click.ClickException):
            parse("--cluster-name=demo", *arguments)


def manifest_files(data):
    with tempfile.NamedTemporaryFile(suffix=".yaml") as file:
        file.write(data)
        file.flush()
        for finding in read_repository(Request([file.name], wants_one=True)).only_manifests().findings:
            str(finding.problem)


def protobuf(data):
    """ValueError is its way to ask for the JSON instead."""
    with contextlib.suppress(ValueError):
        for pod in POD.protobuf(PROTOBUF_MAGIC + data).items:
            pod.quic_server_id(8080, "ID")


def _annotation_lines():
    forward = {"targetGroups": [{"serviceName": name, "servicePort": 80, "weight": 1} for name in ("web", "next")]}
    redirect = {"statusCode": "HTTP_301", "port": "443", "path": "/#{host}/#{path}"}
    conditions = [
        {"field": "http-header", "httpHeaderConfig": {"httpHeaderName": "a", "regexValues": ["^(a|b){2}$"]}},
        {"field": "query-string", "queryStringConfig": {"values": [{"key": "k", "value": "v*"}]}},
    ]
    examples = [others | {key: value} for key, value, _, others in (*INGRESS, *SERVICE)] + [
        {"actions.act": {"type": "forward", "forwardConfig": forward}},
        {"actions.act": {"type": "redirect", "redirectConfig": redirect}},
        {"actions.act": {"type": "fixed-response", "fixedResponseConfig": {"statusCode": "403"}}},
        {"conditions.web": conditions},
        {"lbc/keep-old-rules-for": "1h30.5m"},
    ]
    return [
        "\n".join(f"{key}={text if isinstance(text, str) else json.dumps(text)}" for key, text in one.items()).encode()
        for one in examples
    ]


def _page():
    def encoded(message, **fields):
        return pod_protobuf._TYPES[message](**fields).SerializeToString()

    envelope = pod_protobuf._TYPES["Envelope"]()
    pod = envelope.list.items.add()
    pod.metadata.name, pod.metadata.namespace, pod.metadata.created.seconds = "web", "shop", 1_700_000_000
    pod.metadata.labels.append(encoded("Pair", key="app", value="web"))
    pod.metadata.annotations.append(encoded("Pair", key=QUIC_CONTAINERS, value="a"))
    pod.spec.gates.append(encoded("Pair", key=manifests.GATE + "web"))
    pod.spec.containers.add(
        ports=[encoded("Port", name="http", number=8080)], env=[encoded("Pair", key="ID", value="AQID")]
    )
    ready = encoded("Condition", type="ContainersReady", status="True", changed={"seconds": 1_700_000_001})
    pod.status.conditions.append(ready)
    return envelope.SerializeToString()


class Parser(NamedTuple):
    read: Callable[[bytes], None]
    seeds: list[bytes]


PARSERS = {
    "annotations": Parser(annotations, _annotation_lines()),
    "flags": Parser(
        flags,
        [
            b'--default-tags=a=1,"b=2,3"\n--external-managed-tags=c,d\n--sync-period=1h2.5m',
            b"--feature-gates=EnableRGTAPI=true\n--enable-waf\n--enable-shield=false\n--log-level=debug",
            b"--aws-api-throttle=EC2:^Describe=1.5:20\n--aws-api-endpoints=EC2=http://127.0.0.1:1\n--aws-rate-scale=2",
            b"--metrics-bind-addr=[::1]:80\n--webhook-bind-port=1\n--watch-namespace=shop\n--required-secrets-label=a=b",
        ],
    ),
    "manifests": Parser(
        manifest_files,
        [*map(Path.read_bytes, sorted(SAMPLES.glob("*.yaml"))), b'{"kind": "List", "items": []}{}', b"a: &a {<<: *a}"],
    ),
    "protobuf": Parser(protobuf, [_page()]),
}
