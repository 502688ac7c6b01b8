"""The VPC endpoint service that publishes an NLB by PrivateLink.

It is read only for a stack that asks for one or may have one, so no other stack needs the permission.
"""

from collections.abc import Iterator, Sequence
from functools import partial

from msgspec.structs import replace

from pkg.aws import lookups
from pkg.aws.client import Aws, filters, tag_dict, tag_list
from pkg.aws.errors import AwsError
from pkg.aws.recent import LONGEST_LAG
from pkg.deploy.change import Change, Description, FieldChange, Stage, Verb, differing, waiting_for
from pkg.deploy.execute.session import ApplySession
from pkg.deploy.kind import ResourceKind
from pkg.deploy.plan.comparison import Comparison
from pkg.deploy.resources.load_balancer import why_it_must_stay
from pkg.k8s.meta import Json
from pkg.model.endpoint_service import (
    DETAIL,
    PUBLISHED,
    REMOVED_PRINCIPALS,
    EndpointService,
    admits,
    endpoint_services_of,
)
from pkg.model.problems import ConfigError
from pkg.model.stack import LoadBalancer, Stack
from pkg.model.state import State

DESCRIPTION = Description("endpoint service", essentials=("acceptance_required", "principals", "private_dns_name"))
_CONNECTED = "pendingacceptance", "pending", "available", "partial"


def _read(aws: Aws, balancer: str) -> tuple[EndpointService, ...]:
    listed = aws.list("ec2", "DescribeVpcEndpointServiceConfigurations", "ServiceConfigurations")
    services = []
    for described in listed:
        is_going = described["ServiceState"] in ("Deleting", "Deleted")
        if balancer in described.get("NetworkLoadBalancerArns", ()) and not is_going:
            service = _decode(described)
            allowed = aws.list(
                "ec2", "DescribeVpcEndpointServicePermissions", "AllowedPrincipals", ServiceId=service.arn
            )
            principals = tuple(sorted(entry["Principal"] for entry in allowed))
            services.append(replace(service, principals=principals, consumers=_consumers(aws, service.arn)))
    return tuple(services)


def _consumers(aws: Aws, service_id: str) -> dict[str, str]:
    query = filters({"service-id": [service_id]})
    connections = aws.list("ec2", "DescribeVpcEndpointConnections", "VpcEndpointConnections", Filters=query)
    return {
        connection["VpcEndpointId"]: connection["VpcEndpointOwner"]
        for connection in connections
        if connection["VpcEndpointState"].lower() in _CONNECTED
    }


def _decode(described: Json) -> EndpointService:
    proof = described.get("PrivateDnsNameConfiguration") or {}
    return EndpointService(
        acceptance_required=described["AcceptanceRequired"],
        private_dns_name=described.get("PrivateDnsName") or "",
        tags=tag_dict(described.get("Tags")),
        arn=described["ServiceId"],
        name=described["ServiceName"],
        dns_record={key.lower(): proof[key] for key in ("Name", "Type", "Value") if key in proof},
    )


class EndpointServices(ResourceKind):
    type = LoadBalancer
    details = {DETAIL: _read}
    details_when_new = {DETAIL: ()}

    def compare(self, comparison: Comparison) -> Iterator[Change]:
        published = set()
        for balancer in comparison.wanted.load_balancers:
            for service in endpoint_services_of(balancer):
                published.add(balancer.arn)
                yield from _publication(comparison, balancer, service)
        if not PUBLISHED.get(comparison.observed.state):
            return
        for balancer in comparison.live.load_balancers:
            if balancer.arn not in published:
                yield from _withdrawal(comparison, balancer)

    def remember(self, comparison: Comparison, changes: Sequence[Change], state: State) -> State:
        """The time is stored before a creation, so that a later leader looks for what we may have made.

        A principal is stored before its removal, so that a later leader disconnects it.
        """
        observed = comparison.observed
        own_changes = [change for change in changes if change.kind is DESCRIPTION]
        if own_changes:
            state = REMOVED_PRINCIPALS.set(state, _removed_principals(comparison))
        if any(change.verb is Verb.CREATE and not change.fault and not change.waits_for for change in own_changes):
            return PUBLISHED.set(state, observed.now)
        if comparison.overlaps and PUBLISHED.get(observed.state):  # the old NLB may have one
            return PUBLISHED.set(state, PUBLISHED.get(observed.state))
        if own_changes and all(map(_has_not_begun, own_changes)) and not PUBLISHED.get(observed.state):
            return state  # or a role that lacks the policy could never let the NLB go
        if own_changes or any(map(endpoint_services_of, comparison.wanted.load_balancers)):
            return PUBLISHED.set(state, PUBLISHED.get(observed.state) or observed.now)
        return state

    def status(self, live: Stack) -> Json:
        """Returns what its consumers need to know, and the record that verifies its private name."""
        balancer = live.balancer()
        for service in endpoint_services_of(balancer) if balancer else ():
            return {"endpointService": {"name": service.name, "dnsRecord": service.dns_record or None}}
        return {}


def _has_not_begun(change: Change) -> bool:
    is_denied = isinstance(change.fault, AwsError) and change.fault.denied
    return change.verb is Verb.CREATE and (is_denied or bool(change.waits_for))


def _is_ours(comparison: Comparison, service: EndpointService) -> bool:
    owner = lookups.cluster_of(service.tags), lookups.stack_of(service.tags)
    return owner == (comparison.settings.cluster_name, comparison.live.id)


def _publication(comparison: Comparison, balancer: LoadBalancer, wanted: EndpointService) -> Iterator[Change]:
    """Creates or updates the load balancer's endpoint service."""
    live_balancer = comparison.live_balancers.get(balancer.arn)
    fault: Exception | None = comparison.need_detail(live_balancer, DETAIL) if live_balancer else None
    live = next(iter(endpoint_services_of(live_balancer)), None) if live_balancer else None
    if live and not _is_ours(comparison, live):
        wrong = f"somebody else's endpoint service {live.arn} publishes the NLB"
        live, fault = None, ConfigError(wrong, "Delete that, or remove the annotation lbc/endpoint-service")
    wanted = replace(wanted, tags=comparison.tags(wanted.tags, wanted.id, live.tags if live else {}))
    owners = balancer.owners_of("endpoint_services")
    name = f"of {balancer.name}"
    if live is None:
        is_provisioning = live_balancer is None or live_balancer.provisioning
        if is_provisioning and live_balancer:
            comparison.need_detail(live_balancer, "state", afresh=True)
        elif live_balancer:  # we create none that we could not find again
            fault = fault or comparison.need_detail(live_balancer, DETAIL, afresh=True)
        waits_for = "the load balancer to be active" if is_provisioning and not fault else ""
        create = partial(_create, balancer.arn, wanted)
        yield Change(
            DESCRIPTION,
            Verb.CREATE,
            wanted,
            name,
            create,
            owners=owners,
            optional=True,
            waits_for=waits_for,
            fault=fault,
        )
        return
    if fields := differing(live, wanted, (*DESCRIPTION.essentials, "tags")):
        update = partial(_update, balancer.arn, live, wanted)
        yield Change(DESCRIPTION, Verb.UPDATE, wanted, name, update, fields=fields, owners=owners, optional=True)
    if set(live.principals) <= set(wanted.principals):  # until then, a rejected consumer could connect again
        yield from _disconnections(comparison, balancer, live, wanted)


def _removed_principals(comparison: Comparison) -> tuple[str, ...]:
    def principals(stack: Stack) -> set[str]:
        services = (service for balancer in stack.load_balancers for service in endpoint_services_of(balancer))
        return {principal for service in services for principal in service.principals}

    earlier = {*REMOVED_PRINCIPALS.get(comparison.observed.state), *principals(comparison.live)}
    return tuple(sorted(earlier - principals(comparison.wanted)))


def _disconnections(
    comparison: Comparison, balancer: LoadBalancer, live: EndpointService, wanted: EndpointService
) -> Iterator[Change]:
    """Rejects the consumers of a principal that we have removed, since AWS leaves them connected.

    One whose principal went before we knew of it, as before an upgrade, serves on and is reported.
    """
    removed = REMOVED_PRINCIPALS.get(comparison.observed.state)
    own_account = balancer.arn.split(":")[4]  # it needs no principal
    strangers = {
        endpoint: account
        for endpoint, account in sorted(live.consumers.items())
        if account != own_account and not admits(wanted.principals, account)
    }
    if not strangers and not removed:
        return
    unread = comparison.need_detail(comparison.live_balancers[balancer.arn], DETAIL, afresh=True)

    def disconnection(endpoints: list[str], part: str, fault: Exception | None) -> Change:
        return Change(
            DESCRIPTION,
            Verb.UPDATE,
            wanted,
            f"of {balancer.name}",
            partial(_reject, balancer.arn, live, endpoints),
            fields=(FieldChange("consumers", sorted(live.consumers), sorted(live.consumers.keys() - endpoints)),),
            part=part,
            risk="the consumers of a removed principal are disconnected",
            owners=balancer.owners_of("endpoint_services"),
            optional=True,
            fault=fault,
        )

    revoked = [endpoint for endpoint, account in strangers.items() if admits(removed, account)]
    if revoked or unread:
        yield disconnection(revoked, "revoked", unread)
    if inherited := [endpoint for endpoint in strangers if endpoint not in revoked]:
        wrong = f"the account {strangers[inherited[0]]} is no principal, and is still connected"
        remedy = f"Add it to lbc/endpoint-service-principals, or run: {_reject_command(live, inherited)}"
        yield disconnection(inherited, "inherited", ConfigError(wrong, remedy))


def _reject_command(service: EndpointService, endpoints: Sequence[str]) -> str:
    ids = " ".join(endpoints[:10])
    return f"aws ec2 reject-vpc-endpoint-connections --service-id {service.arn} --vpc-endpoint-ids {ids}"


def _withdrawal(comparison: Comparison, balancer: LoadBalancer) -> Iterator[Change]:
    """Deletes our endpoint service from a load balancer that is to go, or is no longer to be published.

    Everything else of a stack that goes follows its load balancer, and that follows this.
    """
    goes = all(other.arn != balancer.arn for other in comparison.wanted.load_balancers)
    released = [(Stage.RELEASED, balancer.arn)]
    owners = comparison.default_owners
    fault: Exception | None = comparison.need_detail(balancer, DETAIL, afresh=True)
    services = [service for service in endpoint_services_of(balancer) if _is_ours(comparison, service)]
    if not services and not fault and comparison.observed.now < PUBLISHED.get(comparison.observed.state) + LONGEST_LAG:
        yield waiting_for(
            "AWS to show whether there is an endpoint service",
            DESCRIPTION,
            balancer,
            owners,
            optional=not goes,
            provides=released,
        )
    if fault:  # we cannot see whether there is one, so a blank one carries the fault
        services = [EndpointService()]
    for service in services:
        if service.consumers:
            fault = ConfigError(
                f"the endpoint service {service.arn} has {len(service.consumers)} consumer(s), so it serves on",
                f"Have them delete their endpoints, or run: {_reject_command(service, sorted(service.consumers))}",
            )
        yield Change(
            DESCRIPTION,
            Verb.DELETE,
            service,
            f"of {balancer.name}",
            partial(_delete, balancer.arn, service.arn),
            owners=owners,
            fault=fault or (why_it_must_stay(comparison, balancer) if goes else None),
            optional=not goes,
            provides=released,
        )


def _create(reference: str, wanted: EndpointService, session: ApplySession) -> None:
    balancer = session.arn(reference)
    answer = session.call(
        "ec2",
        "CreateVpcEndpointServiceConfiguration",
        NetworkLoadBalancerArns=[balancer],
        AcceptanceRequired=wanted.acceptance_required,
        PrivateDnsName=wanted.private_dns_name or None,
        TagSpecifications=[{"ResourceType": "vpc-endpoint-service", "Tags": tag_list(wanted.tags)}],
    )
    created = replace(_decode(answer["ServiceConfiguration"]), tags=wanted.tags)
    session.live.update(balancer, endpoint_services=(created,))
    _update(balancer, created, wanted, session)


def _update(balancer: str, live: EndpointService, wanted: EndpointService, session: ApplySession) -> None:
    """Principals are removed first and added last, so nobody is let in on terms that were not meant for them."""

    def call(operation: str, **request: object) -> None:
        if any(value is not None for value in request.values()):
            session.call("ec2", operation, ServiceId=live.arn, **request)

    old, new = set(live.principals), set(wanted.principals)
    is_renamed = live.private_dns_name != wanted.private_dns_name
    new_name = wanted.private_dns_name if is_renamed else None
    acceptance = None if live.acceptance_required == wanted.acceptance_required else wanted.acceptance_required
    session.live.learn(balancer, endpoint_services=None)  # should a call fail, it is read again
    call("ModifyVpcEndpointServicePermissions", RemoveAllowedPrincipals=sorted(old - new) or None)
    call(
        "ModifyVpcEndpointServiceConfiguration",
        AcceptanceRequired=acceptance,
        PrivateDnsName=new_name or None,
        RemovePrivateDnsName=True if is_renamed and not new_name else None,
    )
    call("ModifyVpcEndpointServicePermissions", AddAllowedPrincipals=sorted(new - old) or None)
    if added := tag_list(dict(wanted.tags.items() - live.tags.items())):
        session.call("ec2", "CreateTags", Resources=[live.arn], Tags=added)
    if removed := sorted(live.tags.keys() - wanted.tags.keys()):
        session.call("ec2", "DeleteTags", Resources=[live.arn], Tags=[{"Key": key} for key in removed])
    record = live.dns_record
    if is_renamed:  # AWS makes a new record
        record = next((service.dns_record for service in _read(session.aws, balancer) if service.arn == live.arn), {})
    consumers = _consumers(session.aws, live.arn) if old - new else live.consumers
    updated = replace(wanted, arn=live.arn, name=live.name, dns_record=record, consumers=consumers)
    session.live.update(balancer, endpoint_services=(updated,))


def _reject(balancer: str, live: EndpointService, endpoints: list[str], session: ApplySession) -> None:
    _call_for_each(session, "RejectVpcEndpointConnections", ServiceId=live.arn, VpcEndpointIds=endpoints)
    consumers = {endpoint: account for endpoint, account in live.consumers.items() if endpoint not in endpoints}
    (current,) = endpoint_services_of(session.live.get(balancer)) or (live,)
    session.live.update(balancer, endpoint_services=(replace(current, consumers=consumers),))


def _delete(balancer: str, service_id: str, session: ApplySession) -> None:
    _call_for_each(session, "DeleteVpcEndpointServiceConfigurations", ServiceIds=[service_id])
    session.live.update(balancer, endpoint_services=())


def _call_for_each(session: ApplySession, operation: str, **request: object) -> None:
    """Makes a call that takes a list of ids. AWS reports a refusal of one of them inside a successful answer."""
    for failure in session.call("ec2", operation, **request).get("Unsuccessful", ()):
        error = AwsError("ec2", operation, failure["Error"]["Code"], failure["Error"]["Message"])
        if not error.not_found:
            raise error
