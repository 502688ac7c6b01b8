"""Our types accept all that a CRD's schema does. Each field is tried alone, with the extremes of its type."""

import msgspec
import pytest

from pkg.k8s.target_control import AGENT_CONFIGURATION
from pkg.tools.manifests.schema import spec_schemas
from pkg.watched_kinds import watched_kinds
from tests.harness import manifests
from tests.harness.building import SETTINGS, build_all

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
