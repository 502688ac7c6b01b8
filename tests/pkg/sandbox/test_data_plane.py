"""Real requests through the sandbox's load balancers."""

import contextlib
import http.client
import random
import ssl
from urllib.parse import urlsplit

import pytest
from cryptography import x509

from pkg.model.evaluation import Request
from pkg.model.traffic import TrafficModel
from pkg.sandbox.data_plane.clients import SOURCE_HEADER
from pkg.sandbox.data_plane.plane import DataPlane
from tests.harness.manifests import backend, ingress, nlb

HOSTS = "a.test", "b.test", "x.a.test"
PATHS = "/", "/a", "/a/b", "/ab", "/b.png"
CONDITIONS = [
    ("http-header", "httpHeaderConfig", {"httpHeaderName": "X-Team", "values": ["re?", "blue"]}),
    ("http-header", "httpHeaderConfig", {"httpHeaderName": "X-Team", "regexValues": ["^R"]}),
    ("query-string", "queryStringConfig", {"values": [{"key": "v", "value": "2"}, {"value": "old"}]}),
    ("http-request-method", "httpRequestMethodConfig", {"values": ["POST"]}),
    ("source-ip", "sourceIpConfig", {"values": ["10.1.0.0/16"]}),
]
SPLIT = [
    {"serviceName": name, "servicePort": 80, "weight": weight}
    for name, weight in (("red", 0), ("green", 1), ("blue", 3))
]
ACTIONS = [
    {"type": "fixed-response", "fixedResponseConfig": {"statusCode": "403", "messageBody": "no"}},
    {"type": "redirect", "redirectConfig": {"host": "c.test", "path": "/moved/#{path}", "statusCode": "HTTP_302"}},
    {"type": "forward", "forwardConfig": {"targetGroups": SPLIT}},
    *(
        {"type": "forward", "forwardConfig": {"targetGroups": [{"serviceName": name, "servicePort": 80}]}}
        for name in ("red", "green")
    ),
]
REWRITE = [{"type": "url-rewrite", "urlRewriteConfig": {"rewrites": [{"regex": "^/a/(.*)", "replace": "/new/$1"}]}}]


@pytest.fixture
def plane(world):
    names = {address: f"{name}\n" for (_, name), address in world._addresses.items()}
    with DataPlane(world.sandbox, lambda target, port, request: names.get(target)) as plane:
        plane.names = names
        yield plane


@pytest.fixture
def front(plane):
    with contextlib.closing(http.client.HTTPConnection(urlsplit(plane.url).netloc, timeout=30)) as connection:
        yield connection


def send(plane, request):
    """The response with its `text`, or None."""
    (port,) = (local for place, local in plane.ports().items() if place.port == request.port)
    connection = http.client.HTTPConnection("127.0.0.1", port)
    headers = {"Host": request.host, SOURCE_HEADER: request.source or "10.0.0.1", **dict(request.headers)}
    try:
        connection.request(request.method, f"{request.path}?{request.query}".removesuffix("?"), headers=headers)
        response = connection.getresponse()
        response.text = response.read().decode().strip()
        return response
    except ConnectionError:
        return None
    finally:
        connection.close()


def random_ingress(chance):
    annotations, rules = {"inbound-cidrs": "10.0.0.0/8"} if chance.random() < 0.3 else {}, []
    for name in "abcdef":
        annotations[f"actions.{name}"] = action = chance.choice(ACTIONS)
        if chance.random() < 0.5:
            field, key, config = chance.choice(CONDITIONS)
            annotations[f"conditions.{name}"] = [{"field": field, key: config}]
        if action["type"] == "forward" and chance.random() < 0.3:
            annotations[f"transforms.{name}"] = REWRITE
        path, kind = chance.choice(
            [("/a", "Prefix"), ("/a", "Exact"), ("/", "Prefix"), ("/*.png", "ImplementationSpecific")]
        )
        paths = {"http": {"paths": [{"path": path, "pathType": kind, "backend": backend(name, "use-annotation")}]}}
        rules.append(paths | chance.choice([{}, {"host": "a.test"}, {"host": "*.a.test"}]))
    return ingress(annotations=annotations, rules=rules)


@pytest.mark.parametrize("seed", range(12))
def test_the_answers_agree_with_the_traffic_model(world, plane, seed):
    chance = random.Random(seed)
    world.deploy(random_ingress(chance))
    (live,) = world.pipeline.inventory.stacks()
    model = TrafficModel(live.snapshot())
    assert len(model.listeners[80].rules) > 1
    for _ in range(100):
        headers = chance.choice([(), (("x-team", "RED"),), (("X-Team", "green"),)])
        query, method = chance.choice(["", "v=2", "V=3", "a=OLD"]), chance.choice(["GET", "POST"])
        source = chance.choice(["10.1.0.1", "10.2.0.1", "192.0.2.9"])
        request = Request(chance.choice(HOSTS), chance.choice(PATHS), query, method, headers, source)
        hop, response = model.hop(request), send(plane, request)
        assert (response is None) == hop.refused, request
        if hop.backends:
            assert f"shop/web-{response.text}:80" in [one.group for one in hop.backends], request
            host, path, query = hop.sent_as or (request.host, request.path, request.query)
            assert response.getheader("X-Sandbox-Url") == f"{host}{path}?{query}".removesuffix("?")
        elif response:
            location = response.getheader("Location", "").replace(":80/", "/")
            assert (response.status, response.text, location) == (hop.status, hop.body, hop.location or ""), request


def test_weights_health_and_dead_pods_decide_who_answers(world, plane):
    world.deploy(ingress(paths={"/": ("split", "use-annotation")}, annotations={"actions.split": ACTIONS[2]}))

    def answers():
        return [(one.status, one.text) for one in (send(plane, Request("a.test")) for _ in range(200))]

    assert 30 < answers().count((200, "green")) < 70
    del plane.names[world._addresses["shop", "green"]]
    assert set(answers()) == {(200, "blue"), (502, "")}
    world.cluster.remove("Service", "blue")
    world.run(30)
    assert {status for status, _ in answers()} <= {502, 503}


def test_an_nlb_is_reached_through_the_proxy_and_fails_on_command(world, front):
    world.add_backend("red", service=nlb("red"))
    world.run(15)

    def ask(method, url):
        front.request(method, url)
        return front.getresponse().read().decode()

    address = world.aws.balancer()["DNSName"]
    assert ask("GET", f"http://{address}/") == "red\n" and f"{address.lower()}:80 127.0.0.1:" in ask(
        "GET", "/listeners"
    )
    ask("PUT", f"/failing/{world._addresses['shop', 'red']}")
    with pytest.raises(ConnectionError):
        ask("GET", f"http://{address}/")


@pytest.mark.parametrize(("host", "name"), [("a.test", "a.test"), ("x.b.test", "*.b.test"), ("c.test", "a.test")])
def test_the_servers_name_chooses_the_certificate(world, plane, front, host, name):
    arns = [plane.control("PUT", f"/certificates/{domain}").body.strip() for domain in ("a.test", "*.b.test")]
    world.deploy(ingress(paths={"/": "red"}, annotations={"certificate-arn": ",".join(arns)}))
    context = ssl.create_default_context()
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    front.set_tunnel(world.aws.balancer()["DNSName"], 443)
    front.connect()
    front.sock = context.wrap_socket(front.sock, server_hostname=host)
    certificate = x509.load_der_x509_certificate(front.sock.getpeercert(binary_form=True))
    names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    front.request("GET", "/")
    assert names.get_values_for_type(x509.DNSName) == [name] and front.getresponse().read() == b"red\n"


@pytest.mark.parametrize("wish", ["close", "keep-alive"])
def test_a_response_says_when_its_connection_ends(front, wish):
    """Otherwise a client would send its next request into a connection that is being closed."""
    front.request("GET", "/listeners", headers={"Connection": wish})
    with front.getresponse() as response:
        assert response.will_close == (wish == "close")


@pytest.mark.parametrize("method", ["POST", "PROPFIND", "MY-OWN"])
@pytest.mark.parametrize("body", [None, b"whole", [b"in ", b"chunks"]])
def test_any_method_and_body_is_served_and_leaves_the_connection_fit_for_use(world, front, method, body):
    world.deploy(ingress(paths={"/": "red"}))
    for _ in range(2):
        front.request(method, f"http://{world.aws.balancer()['DNSName']}/", body)
        assert front.getresponse().read() == b"red\n"


@pytest.mark.parametrize(
    ("method", "url", "headers", "named"),
    [
        ("GET", "http://a.test/", {SOURCE_HEADER: "me"}, SOURCE_HEADER),
        ("POST", "http://a.test/", {"Content-Length": "many"}, "Content-Length"),
        ("POST", "http://a.test/", {"Content-Length": "-1"}, "Content-Length"),
        ("GET", "http://a.test:http/", {}, "Port"),
        ("CONNECT", "a.test:70000", {}, "Port"),
        ("PUT", "/certificates/b%C3%BCcher.test", {}, "bücher.test"),
        ("PUT", "/certificates/a.test,", {}, "domain"),
        ("PUT", "/certificates/a%20b.test", {}, "a b.test"),
        ("PUT", "/failing/10.0.0.256", {}, "10.0.0.256"),
    ],
)
def test_a_malformed_request_is_told_what_is_wrong(front, method, url, headers, named):
    front.request(method, url, headers=headers)
    response = front.getresponse()
    assert response.status == 400 and named in response.read().decode()
