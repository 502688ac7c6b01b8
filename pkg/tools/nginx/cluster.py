"""The inputs of a migration from ingress-nginx, from a cluster that is only read."""

import msgspec

from pkg.k8s.api import ApiError
from pkg.k8s.client import Client
from pkg.k8s.core import CONFIG_MAP
from pkg.k8s.meta import Ref, split_key
from pkg.k8s.names import is_dns_label, is_dns_subdomain
from pkg.tools.manifests.reading import Manifests, Other
from pkg.tools.manifests.workloads import WORKLOADS
from pkg.tools.migrate.cluster import read_cluster
from pkg.tools.nginx.installations import controllers_in


def read_with_nginx(client: Client) -> Manifests:
    """Reads every namespace, since an Ingress of any of them may guard a path of a host that is to move."""
    manifests = read_cluster(client, (), also=WORKLOADS)
    for controller in controllers_in(manifests):
        namespace, name = split_key(controller.config_map)
        if not (is_dns_label(namespace) and is_dns_subdomain(name)):
            continue
        try:
            body = msgspec.json.decode(client.request("GET", f"{CONFIG_MAP.path(namespace)}/{name}"))
        except ApiError as error:
            if error.status != 404:
                raise
            body = {}  # nginx has its defaults too
        manifests.others[Ref(CONFIG_MAP.name, controller.config_map)] = Other(body, "")
    return manifests
