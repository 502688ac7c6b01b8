"""The permissions that upstream's chart grants. Every lab's controller runs with these and no more."""

ACCOUNTS = "lab-accounts"  # the namespace of the labs' ServiceAccounts
_READ, _EDIT = "get list watch", "patch update"
_ROUTES = "httproutes grpcroutes tcproutes udproutes tlsroutes listenersets"
_GATEWAY_SETTINGS = "loadbalancerconfigurations targetgroupconfigurations listenerruleconfigurations"


def _rule(group, resources, verbs, suffix="", **more):
    return {
        "apiGroups": [group],
        "resources": [name + suffix for name in resources.split()],
        "verbs": verbs.split(),
    } | more


_RULES = [
    _rule("", "endpoints namespaces nodes pods services", _READ),
    _rule("", "services services/status pods/status", _EDIT),
    _rule("", "configmaps", "get create update delete"),
    _rule("", "events", "create patch"),
    _rule("coordination.k8s.io", "leases", "create"),
    _rule("coordination.k8s.io", "leases", f"get {_EDIT}", resourceNames=["aws-load-balancer-controller-leader"]),
    _rule("discovery.k8s.io", "endpointslices", _READ),
    _rule("networking.k8s.io", "ingressclasses ingresses", _READ),
    _rule("networking.k8s.io", "ingresses ingresses/status", _EDIT),
    _rule("aga.k8s.aws", "globalaccelerators", f"{_READ} patch"),
    _rule("aga.k8s.aws", "globalaccelerators/status", _EDIT),
    _rule("elbv2.k8s.aws", "albtargetcontrolconfigs", "get"),
    _rule("elbv2.k8s.aws", "ingressclassparams", _READ),
    _rule("elbv2.k8s.aws", "targetgroupbindings", f"{_READ} {_EDIT} create delete"),
    _rule("elbv2.k8s.aws", "targetgroupbindings/status", _EDIT),
    _rule("gateway.k8s.aws", _GATEWAY_SETTINGS, f"{_READ} patch"),
    _rule("gateway.k8s.aws", _GATEWAY_SETTINGS, f"get {_EDIT}", "/status"),
    _rule("gateway.networking.k8s.io", "gatewayclasses gateways referencegrants", f"{_READ} patch"),
    _rule("gateway.networking.k8s.io", _ROUTES, _READ),
    _rule("gateway.networking.k8s.io", f"gatewayclasses gateways {_ROUTES}", f"get {_EDIT}", "/status"),
]


def _binding(kind, role, **metadata):
    group = "rbac.authorization.k8s.io"
    return {
        "kind": kind,
        "metadata": {"name": role} | metadata,
        "roleRef": {"apiGroup": group, "kind": "ClusterRole", "name": role},
        "subjects": [{"apiGroup": group, "kind": "Group", "name": f"system:serviceaccounts:{ACCOUNTS}"}],
    }


CLUSTER_WIDE = [
    {"kind": "Namespace", "metadata": {"name": ACCOUNTS}},
    {"kind": "ClusterRole", "metadata": {"name": "lab"}, "rules": _RULES},
    {"kind": "ClusterRole", "metadata": {"name": "secret-reader"}, "rules": [_rule("", "secrets", _READ)]},
    _binding("ClusterRoleBinding", "lab"),
]


def secret_reader(namespace):
    return _binding("RoleBinding", "secret-reader", namespace=namespace)
