"""The links of a chain that are certificates, endpoint services or accelerators."""

from collections.abc import Iterator

from pkg.aws import lookups
from pkg.k8s.meta import timestamp
from pkg.model.accelerator import Accelerator
from pkg.model.certificate import ISSUED, Certificate, counterpart
from pkg.model.endpoint_service import endpoint_services_of
from pkg.model.owner import Owner
from pkg.model.stack import LoadBalancer, Stack
from pkg.tools.diagnose.steps import Step, broken, ok, unchecked, warning
from pkg.tools.plan.pipeline import Pipeline

_EXPIRING_SECONDS = 14 * 86400


def certificate_steps(pipeline: Pipeline, stack: Stack, owner: Owner, depth: int) -> Iterator[Step]:
    for wanted in stack.of(Certificate):
        if owner and wanted.owner != owner:
            continue
        live = counterpart(
            wanted,
            (
                certificate
                for certificate in pipeline.certificates.all()
                if certificate.secret or lookups.stack_of(certificate.tags) == stack.id
            ),
        )
        name = f"The certificate {wanted.name}"
        if live is None:
            yield broken(f"{name} is not in ACM", "See the object's events, and that a controller leads", depth)
        elif live.status != ISSUED:
            records = ", ".join(f"{record.name} CNAME {record.value}" for record in live.records if not record.proven)
            remedy = f"See that these resolve in public DNS: {records}" if records else "See it in the ACM console"
            yield broken(f"{name} is {live.status} {live.failure}".rstrip(), remedy, depth)
        elif live.expires_at < pipeline.discovery.clock.now() + _EXPIRING_SECONDS:
            yield warning(f"{name} expires at {timestamp(live.expires_at)}", "See why it is not renewed", depth)
        else:
            yield ok(f"{name} is valid until {timestamp(live.expires_at)}", depth)


def publication_steps(balancer: LoadBalancer, depth: int) -> Iterator[Step]:
    for service in endpoint_services_of(balancer):
        yield ok(f"It is published as {service.name}, and has {len(service.consumers)} consumer(s)", depth)
        if record := service.dns_record:
            why = f"that depends on the DNS record {' '.join(record.values())}"
            yield unchecked(f"the private name {service.private_dns_name}", why, "See it in the AWS console", depth)


def accelerator_steps(pipeline: Pipeline, live: Stack, depth: int) -> Iterator[Step]:
    if not live.of(Accelerator):
        yield broken("It has no accelerator", "Mend what is shown above, or see the controller's log", depth)
    for accelerator in live.of(Accelerator):
        yield ok(f"{accelerator.name} is {accelerator.status}, at {accelerator.dns_name}", depth)
        for listener in accelerator.listeners:
            endpoints = [endpoint.endpoint_id for group in listener.groups for endpoint in group.endpoints]
            if endpoints:
                yield ok(f"{listener.name} leads to {', '.join(endpoints)}", depth + 1)
            else:
                yield broken(f"{listener.name} has no endpoint", "Name one that has a load balancer", depth + 1)
