"""Our types accept all that a CRD's schema does. Each field is tried alone, with the extremes of its type."""

import msgspec
import pytest

from pkg.k8s.target_control import AGENT_CONFIGURATION
from pkg.tools.manifests.reading import manifests_of
from pkg.tools.manifests.rules import rule_refusals
from pkg.tools.manifests.schema import spec_schemas
from pkg.watched_kinds import watched_kinds
from tests.harness import manifests
from tests.harness.building import SETTINGS, build_all
from tests.harness.cli import as_yaml

KINDS = {kind.name: kind for kind in (*watched_kinds(SETTINGS), AGENT_CONFIGURATION)}


SPECS = {kind: schema for kind, schema in spec_schemas().items() if kind in KINDS}


def values(schema):
    """The first is the smallest. Every name is `a`, so that references lead somewhere."""
    if "enum" in schema:
        return schema["enum"]
    if schema.get("x-kubernetes-int-or-string"):
        return [80, "a", 0]
    if schema["type"] == "array":
        return [[item] for item in values(schema["items"])] + [[]] * (not schema.get("minItems"))
    if schema["type"] == "integer":
        most = 2**31 if schema.get("format") == "int32" else 2**63
        low, high = schema.get("minimum", -most), schema.get("maximum", most - 1)
        return [max(low, min(80, high)), low, high]
    if schema["type"] != "object":
        return {"string": ["a", ""], "boolean": [False, True]}[schema["type"]]
    if "additionalProperties" in schema:
        return [{}, *({"a": value} for value in values(schema["additionalProperties"]))]
    fields = {name: values(field) for name, field in schema.get("properties", {}).items()}
    least = {name: fields[name][0] for name in schema.get("required", ())}
    least |= {name: field["default"] for name, field in schema.get("properties", {}).items() if "default" in field}
    return [least, *(least | {name: value} for name, each in fields.items() for value in each)]


def test_every_kind_that_comes_from_a_crd_is_tried():
    assert set(SPECS) == {name for name, kind in KINDS.items() if ".aws/" in kind.api_version or kind.optional}


@pytest.mark.parametrize("kind", SPECS)
def test_every_object_is_decoded_whole(kind):
    for spec in values(SPECS[kind]):
        KINDS[kind].decode(msgspec.json.encode({"metadata": {"name": "a"}, "spec": spec}))


def _users():
    """Objects that use one of each kind under the name `a`."""
    own = {"group": "gateway.k8s.aws", "name": "a"}
    route = manifests.route("a", {"/": "a"}, parent={"name": "a"})
    extension = own | {"kind": "ListenerRuleConfiguration"}
    route["spec"]["rules"][0]["filters"] = [{"type": "ExtensionRef", "extensionRef": extension}]
    secure = {"name": "https", "protocol": "HTTPS", "port": 443, "hostname": "a.example.com"}
    infrastructure = {"parametersRef": own | {"kind": "LoadBalancerConfiguration"}}
    everyone = {"namespaces": {"from": "All"}}
    return [
        manifests.service("a"),
        manifests.ingress_class(params="a"),
        manifests.class_params("a"),
        manifests.ingress(paths={"/": "a"}),
        manifests.custom("GatewayClass", "a", controllerName="gateway.k8s.aws/alb"),
        manifests.gateway(
            {}, secure, name="a", gatewayClassName="a", infrastructure=infrastructure, allowedListeners=everyone
        ),
        manifests.custom("LoadBalancerConfiguration", "a"),
        manifests.custom("ListenerRuleConfiguration", "a"),
        route,
    ]


@pytest.mark.parametrize("kind", [kind for kind in SPECS if kind != AGENT_CONFIGURATION.name])
def test_no_object_makes_a_builder_raise(kind):
    links = {
        "HTTPRoute": {"parentRefs": [{"name": "a"}]},
        "GRPCRoute": {"parentRefs": [{"name": "a"}]},
        "TargetGroupConfiguration": {"targetReference": {"name": "a"}},
    }
    for spec in values(SPECS[kind]):
        build_all(*_users(), manifests.custom(kind, "a", **links.get(kind, {}) | spec))


@pytest.mark.parametrize("kind", SPECS)
def test_no_object_makes_a_cel_rule_raise(kind):
    for spec in values(SPECS[kind]):
        assert all(refusal.path[0] == "spec" for refusal in rule_refusals(spec, SPECS[kind], ["spec"]))


def _authenticating(**settings):
    return {"listenerConfigurations": [{"protocolPort": "HTTPS:443", "mutualAuthentication": settings}]}


def _answering(*codes):
    return {"actions": [{"type": "fixed-response", "fixedResponseConfig": {"statusCode": code}} for code in codes]}


def _accelerating(first, last, **endpoint):
    groups = [{"endpoints": [endpoint]}]
    return {"listeners": [{"portRanges": [{"fromPort": first, "toPort": last}], "endpointGroups": groups}]}


@pytest.mark.parametrize(
    ("kind", "spec", "field"),
    [
        ("LoadBalancerConfiguration", _authenticating(mode="verify", trustStore="a"), None),
        (
            "LoadBalancerConfiguration",
            _authenticating(mode="verify"),
            "spec.listenerConfigurations[0].mutualAuthentication",
        ),
        ("ListenerRuleConfiguration", _answering(403), None),
        ("ListenerRuleConfiguration", _answering(302), "spec.actions[0].fixedResponseConfig.statusCode"),
        ("ListenerRuleConfiguration", _answering(403, 404), "spec"),
        ("IngressClassParams", {"prefixListsIDs": [], "PrefixListsIDs": []}, "spec"),
        ("GlobalAccelerator", _accelerating(80, 80, type="Service", name="a"), None),
        ("GlobalAccelerator", _accelerating(81, 80, type="Service", name="a"), "spec.listeners[0].portRanges[0]"),
        (
            "GlobalAccelerator",
            _accelerating(80, 80, type="Service"),
            "spec.listeners[0].endpointGroups[0].endpoints[0]",
        ),
    ],
)
def test_a_broken_cel_rule_refuses_the_object_and_names_the_field(kind, spec, field):
    obj = {"apiVersion": KINDS[kind].api_version, "kind": kind, "metadata": {"name": "a"}, "spec": spec}
    read = manifests_of("file", as_yaml(obj).encode())
    assert [finding.problem.field for finding in read.findings] == ([field] if field else [])
    assert bool(read.refused) == bool(field)
