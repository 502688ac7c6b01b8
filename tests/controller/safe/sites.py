"""Ingresses of several namespaces, and what a stranger's request to them reaches."""

import base64
import json

from pkg.sandbox.answering import Incoming, admits, matching_rule
from tests.harness.manifests import ingress, placed
from tests.harness.simulation import Crash

WWW, OFFICE, STRANGER = "www.example.com", "192.0.2.0/24", "203.0.113.9"
NGINX = "nginx.ingress.kubernetes.io/"
BOTH_PORTS = [{"HTTP": 80}, {"HTTPS": 443}]
IDP = {name: f"https://idp.example.org/{name}" for name in ("issuer", "authorizationEndpoint", "tokenEndpoint")}
IDP |= {"userInfoEndpoint": "https://idp.example.org/user", "secretName": "login"}
OIDC = {"auth-type": "oidc", "auth-idp-oidc": json.dumps(IDP)}
TOKEN = {"jwt-validation": {"jwksEndpoint": "https://idp.example.org/keys", "issuer": "https://idp.example.org"}}


def login(namespace="shop"):
    data = {key: base64.b64encode(b"dummy").decode() for key in ("clientID", "clientSecret")}
    return {"kind": "Secret", "metadata": {"namespace": namespace, "name": "login"}, "data": data}


def https(world, ports=({"HTTPS": 443},)):
    return {"listen-ports": list(ports), "certificate-arn": world.sandbox.add_certificate(WWW)}


def site(namespace, name, annotations=None, *, host=WWW, paths=None, **spec):
    """An Ingress that leads to the Service of its own name."""
    return placed(namespace, ingress(name, paths or {"/": name}, host=host, annotations=annotations, **spec))[0]


def split(**weights):
    groups = [{"serviceName": name, "servicePort": "80", "weight": weight} for name, weight in weights.items()]
    return {"actions.split": {"type": "forward", "forwardConfig": {"targetGroups": groups}}}


def reached(world, host=WWW, path="/", port=80, *, source=STRANGER, method="GET", signed_in=False):
    """The Services that such a request reaches, on any load balancer."""
    services = set()
    with world.sandbox.locked() as account:
        for balancer in account.load_balancers.values():
            listener = balancer.listeners.get(port)
            if listener and balancer.description["Type"] == "application" and admits(account, listener, source):
                *checks, action = matching_rule(listener, Incoming(method, host, path, "", [], source)).actions
                if action["Type"] == "forward" and (signed_in or not checks):
                    groups = [group for group in action["ForwardConfig"]["TargetGroups"] if group["Weight"]]
                    ids = (account.tags.of(group["TargetGroupArn"])["ingress.k8s.aws/resource"] for group in groups)
                    services |= {group_id.rpartition(":")[0].rpartition("-")[2] for group_id in ids}
    return services


def after_each_write(world, look):
    """Returns the list of what `look` has given, which grows as that changes."""
    seen = [look()]

    def note(call):
        if call.is_write and (now := look()) != seen[-1]:
            seen.append(now)

    world.sandbox.after_call.append(note)
    return seen


def crash_after(world, writes):
    """Returns a list that is no longer empty once the controller has been killed."""
    first, crashed = len(world.writes()), []

    def crash(call):
        if call.is_write and not crashed and len(world.writes()) - first == writes:
            crashed.append(call)
            raise Crash

    world.sandbox.after_call.append(crash)
    return crashed


def reason(world, name, namespace="shop"):
    return world.cluster.status(name, namespace=namespace)["reason"]
