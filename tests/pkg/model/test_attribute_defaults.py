"""The table of defaults, against the documentation in botocore's model of ELB."""

import re
from types import SimpleNamespace

import botocore.session
import pytest

from pkg.model.attribute_defaults import default_of
from pkg.model.stack import Listener, LoadBalancer

# Of Gateway Load Balancers and Lambda targets, which lbc does not make.
NOT_OURS = "target_failover.", "send_tcp_reset.", "lambda."


def documented(shape):
    """By attribute: the default that its text states, or None if it states none or several."""
    text = botocore.session.get_session().get_service_model("elbv2").shape_for(shape).members["Key"].documentation
    defaults = {}
    for key, about in re.findall(r"<li> <p> <code>(\w+\.[\w.]+)</code>(.*?)</p>", text):
        stated = re.findall(r"The default (?:value )?is (?:1 day \()?(\w+)", re.sub("<[^>]+>", "", about))
        if not key.startswith(NOT_OURS):
            defaults[key] = stated[0] if stated and stated != ["disabled"] else None
    return defaults


def blank(kind, **fields):
    return kind(**dict.fromkeys(kind.__struct_fields__) | fields)


@pytest.mark.parametrize(
    ("shape", "resource", "least"),
    [
        ("LoadBalancerAttribute", blank(LoadBalancer, type="network", scheme="internal"), 17),
        ("ListenerAttribute", blank(Listener), 1),
        ("TargetGroupAttribute", SimpleNamespace(protocol="TCP", target_type="ip"), 16),
    ],
)
def test_every_documented_attribute_has_a_default_and_it_is_the_documented_one(shape, resource, least):
    defaults = documented(shape)
    assert [key for key in defaults if default_of(resource, key) is None] == []
    stated = {key: value for key, value in defaults.items() if value}
    assert len(stated) >= least and {key: default_of(resource, key) for key in stated} == stated
