"""What is guessed of the classes and Services that the files leave out."""

import pytest

from pkg.ingress.classification import CONTROLLER
from pkg.k8s.core import SERVICE
from pkg.k8s.ingress import INGRESS
from pkg.k8s.meta import Ref
from pkg.tools.manifests.reading import manifests_of
from pkg.tools.plan.assumed_classes import AssumedClasses
from pkg.tools.plan.assumed_services import AssumedServices
from tests.harness.building import SETTINGS
from tests.harness.cli import as_yaml, plan
from tests.harness.manifests import binding, custom, ingress, route, service


def read(*objects):
    return manifests_of("file", as_yaml(*objects).encode())


def of_class(name, *, annotated=True):
    made = ingress(ingressClassName=name)
    return made if annotated else made | {"metadata": {"name": "web"}}


def default_class(controller):
    made = custom("IngressClass", "usual", controller=controller)
    return made | {
        "metadata": {"name": "usual", "annotations": {"ingressclass.kubernetes.io/is-default-class": "true"}}
    }


def is_ours(manifests):
    name = manifests.of(INGRESS)[0].body["spec"].get("ingressClassName")
    return bool(name) and manifests.objects[Ref("IngressClass", name)].body["spec"]["controller"] == CONTROLLER


@pytest.mark.parametrize(
    ("old", "new", "ours"),
    [
        ([of_class("nginx")], [of_class("alb")], (False, True)),
        ([of_class("alb")], [of_class("nginx")], (True, False)),
        ([of_class("nginx")], [of_class("public")], (False, True)),
        ([of_class("public")], [of_class("alb")], (True, True)),
        ([of_class("alb")], [of_class("alb-typo")], (True, False)),
        ([of_class("public", annotated=False)], [of_class("alb", annotated=False)], (False, True)),
        ([of_class(None)], [of_class(None, annotated=False)], (True, True)),
        ([of_class(None, annotated=False)], [of_class(None, annotated=False)], (False, False)),
        ([of_class(None)], [of_class("public")], (True, False)),
        ([of_class(None)], [of_class(None), default_class("k8s.io/ingress-nginx")], (True, False)),
        ([of_class(None), default_class("k8s.io/ingress-nginx")], [of_class(None)], (False, False)),
    ],
)
def test_whose_an_ingress_is(old, new, ours):
    classes = AssumedClasses(read(*old), read(*new), SETTINGS)
    assert (is_ours(classes.old), is_ours(classes.new)) == ours


@pytest.mark.parametrize(
    ("old", "new", "elsewhere"),
    [
        ([], [ingress()], ["web"]),
        ([], [route("r", {"/": "a"}), binding("arn", service="b")], ["a", "b"]),
        ([], [ingress(), service("other")], []),
        ([ingress(), service("other")], [ingress(paths={"/": "wbe"}), service("other")], ["web"]),
        ([ingress(), service()], [ingress()], []),
        ([ingress()], [ingress(), service()], []),
        ([], [ingress(), service(ports=[])], []),
    ],
)
def test_which_services_are_kept_elsewhere(old, new, elsewhere):
    services = AssumedServices(read(*old), read(*new))
    assert [manifest.ref.key for manifest in services.new.of(SERVICE) if not manifest.file] == [
        f"default/{name}" for name in elsewhere
    ]


def test_only_the_guesses_that_count_are_listed():
    ours = ingress(paths={"/": ("web", "http")}, annotations={"target-type": "instance", "healthcheck-port": "admin"})
    planned = plan(ours, ingress("theirs", {"/": "far"}, ingressClassName="nginx"))
    assert [problem["object"] for problem in planned["problems"]] == ["Ingress default/theirs"]
    assert planned["assumptions"] == [
        "The IngressClass alb is this controller's, and has no parameters.",
        "The Service default/web is kept elsewhere, serves, and has no annotations. "
        "Its port http is shown as 80. Its port admin is shown as 81.",
    ]


def test_no_service_is_taken_to_have_an_impossible_port():
    (problem,) = plan(ingress(paths={"/": ("web", 99999)}))["problems"]
    assert problem["severity"] == "error" and "99999" in problem["problem"]
