"""A built ALB as a Gateway and its LoadBalancerConfiguration."""

import json
from collections.abc import Iterator, Sequence

from pkg.building.security_groups import EVERYBODY
from pkg.gateway.balancer import PRESERVE_HOST
from pkg.gateway.build import DRY_RUN
from pkg.k8s.meta import Json, Ref, split_key
from pkg.model.settings import Settings
from pkg.model.stack import BACKEND_GROUP, Listener, Stack, is_reference
from pkg.tools.migrate.objects import CLASS_NAME, compact, new_object, own_tags, pairs, reference_to
from pkg.tools.migrate.world import DISCOVERED, TAGGED


def balancer_settings(stack: Stack, settings: Settings, mentions: str) -> Json:
    """Returns the spec of the LoadBalancerConfiguration.

    A flag's default is written out only if an annotation names the setting, which shows in `mentions`.
    """
    balancer = stack.balancer()
    assert balancer
    subnets = [mapping.subnet_id for mapping in balancer.subnets]
    selector = json.loads(subnets.pop().removeprefix(TAGGED)) if subnets and subnets[0].startswith(TAGGED) else None
    named_groups = [group for group in balancer.security_groups if not is_reference(group)]
    sources = _sources(stack)
    is_default = balancer.scheme == settings.default_load_balancer_scheme and "scheme" not in mentions
    listeners = (_listener_settings(listener, settings, mentions) for listener in balancer.listeners)
    spec = compact(
        scheme=None if is_default else balancer.scheme,
        ipAddressType=None if balancer.ip_address_type == "ipv4" else balancer.ip_address_type,
        loadBalancerSubnets=[{"identifier": subnet} for subnet in subnets],
        loadBalancerSubnetsSelector=selector,
        securityGroups=named_groups,
        manageBackendSecurityGroupRules=True if named_groups and BACKEND_GROUP in balancer.security_groups else None,
        securityGroupPrefixes=[source for source in sources if "/" not in source],
        listenerConfigurations=[configuration for configuration in listeners if len(configuration) > 1],
        # A Gateway's ALB would otherwise preserve Host, which an Ingress's does not.
        loadBalancerAttributes=pairs({PRESERVE_HOST: "false"} | (balancer.attributes or {})),
        ipv4IPAMPoolId=balancer.ipam_pool,
        customerOwnedIpv4Pool=balancer.customer_owned_pool,
        minimumLoadBalancerCapacity={"capacityUnits": balancer.capacity} if balancer.capacity else None,
        wafV2={"webACL": balancer.wafv2_acl} if balancer.wafv2_acl else None,
        shieldConfiguration={"enabled": True} if balancer.shield else None,
        tags=own_tags(balancer.tags, settings.default_tags),
    )
    everybody = {EVERYBODY["ipv4"]} if balancer.ip_address_type == "ipv4" else set(EVERYBODY.values())
    if stack.security_groups and set(sources) != everybody:
        spec["sourceRanges"] = [source for source in sources if "/" in source]  # none at all is not everybody
    return spec


def _sources(stack: Stack) -> list[str]:
    """Returns the sources of the port that admits the fewest.

    A Gateway has one list for all its ports, and only the narrowest exposes nothing.
    """
    by_port: dict[int, list[str]] = {}
    for rule in (rule for group in stack.security_groups for rule in sorted(group.permissions)):
        by_port.setdefault(rule.from_port, []).append(rule.source)
    return min(by_port.values(), key=lambda sources: (EVERYBODY["ipv4"] in sources, len(sources)), default=[])


def _listener_settings(listener: Listener, settings: Settings, mentions: str) -> Json:
    named = [arn for arn in listener.certificates if not arn.startswith(DISCOVERED) and not is_reference(arn)]
    is_default = listener.ssl_policy == settings.default_ssl_policy and "sslpolicy" not in mentions
    mutual = listener.mutual_tls
    authentication = {"mode": mutual.mode} if mutual and mutual.mode != "off" else {}
    if mutual and mutual.mode == "verify":
        authentication |= compact(
            trustStore=mutual.trust_store_arn,
            ignoreClientCertificateExpiry=mutual.ignore_client_certificate_expiry,
            advertiseTrustStoreCaNames=mutual.advertise_trust_store_ca_names,
        )
    return compact(
        protocolPort=f"{listener.protocol}:{listener.port}",
        defaultCertificate=named[0] if named else None,
        certificates=named[1:],
        sslPolicy=None if is_default else listener.ssl_policy,
        mutualAuthentication=authentication,
        listenerAttributes=pairs(listener.attributes),
    )


def gateway_object(ref: Ref, stack: Stack, configuration: Json, routes: Sequence[Json], *, dry_run: bool) -> Json:
    balancer, (namespace, name) = stack.balancer(), split_key(ref.key)
    assert balancer
    namespaces = sorted({route["metadata"]["namespace"] for route in routes})
    selector = {"matchExpressions": [{"key": "kubernetes.io/metadata.name", "operator": "In", "values": namespaces}]}
    allowed = {"namespaces": {"from": "Selector", "selector": selector}} if set(namespaces) - {namespace} else None
    listeners = [
        entry | compact(allowedRoutes=allowed)
        for listener in balancer.listeners
        for entry in _listeners(listener, routes)
    ]
    spec = {"gatewayClassName": CLASS_NAME, "infrastructure": {"parametersRef": reference_to(configuration)}}
    gateway = new_object("Gateway", namespace, name, spec | {"listeners": listeners})
    if dry_run:
        gateway["metadata"]["annotations"] = {DRY_RUN: "true"}
    return gateway


def name_listeners(route: Json, gateway: Json) -> None:
    """Makes a route with several parentRefs name listeners in place of ports.

    The standard CRD refuses two references to one Gateway that differ only in their ports.
    """
    parents, listeners = route["spec"]["parentRefs"], gateway["spec"]["listeners"]
    if len(parents) > 1:
        ports = {parent["port"] for parent in parents}
        whole = {key: value for key, value in parents[0].items() if key != "port"}
        named = [whole | {"sectionName": listener["name"]} for listener in listeners if listener["port"] in ports]
        route["spec"]["parentRefs"] = named if len(named) < len(listeners) else [whole]


def _listeners(listener: Listener, routes: Sequence[Json]) -> Iterator[Json]:
    """Yields the Gateway's listeners for one port.

    Certificates are discovered by hostname, so a host of `spec.tls` that no route names gets a listener of its own.
    """
    entry = {
        "name": f"{listener.protocol.lower()}-{listener.port}",
        "port": listener.port,
        "protocol": listener.protocol,
    }
    yield entry
    attached = (
        route["spec"] for route in routes if listener.port in (parent["port"] for parent in route["spec"]["parentRefs"])
    )
    routed = {host for spec in attached for host in spec.get("hostnames", ())}
    hosts = [
        certificate.removeprefix(DISCOVERED)
        for certificate in listener.certificates
        if certificate.startswith(DISCOVERED)
    ]
    for number, host in enumerate(sorted(set(hosts) - routed), 1):
        yield entry | {"name": f"{entry['name']}-{number}", "hostname": host}
