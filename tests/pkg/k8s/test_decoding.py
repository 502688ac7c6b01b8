import json

import pytest

from pkg.k8s.decoding import read_object
from pkg.k8s.gateway import ROUTES
from pkg.k8s.ingress import INGRESS
from pkg.k8s.names import InvalidName, ObjectName


def route(**fields):
    return read_object(ROUTES["HTTPRoute"], json.dumps({"metadata": {"name": "a", "namespace": "b"}} | fields).encode())


def test_an_object_with_one_bad_field_keeps_the_others_and_says_which():
    obj = route(spec={"parentRefs": [{"name": "gw"}], "hostnames": 5})
    assert obj.spec.parent_refs[0].name == "gw" and "hostnames" in obj.metadata.unreadable


@pytest.mark.parametrize("spec", [5, "text", [], {"rules": [{"backendRefs": [{"port": "x"}]}]}])
def test_whatever_the_spec_is_the_object_is_there(spec):
    assert route(spec=spec).unreadable and route(spec=spec).key == "b/a"


def test_a_status_that_we_would_overwrite_does_not_count():
    assert not route(spec={}, status=5).unreadable


def test_deep_nesting_in_a_field_that_we_skip_does_not_count():
    deep = '{"a":' * 9000 + '"}]"' + "}" * 9000
    data = f'{{"metadata": {{"name": "a", "managedFields": [{deep}]}}, "spec": {{"ingressClassName": "alb"}}}}'
    ingress = read_object(INGRESS, data.encode())
    assert ingress.spec.ingress_class_name == "alb" and not ingress.unreadable


@pytest.mark.parametrize("name", ["../b/login", "a/b", "a?watch=1", "a#b", "%2e%2e", "..", "", "A", "a\n", "a" * 254])
def test_only_a_valid_name_can_become_a_path(name):
    with pytest.raises(InvalidName):
        ObjectName("a", name)
    if name:
        with pytest.raises(InvalidName):
            ObjectName(name, "a")
