"""Checks the flags of `lbc run`, and turns them into the daemon's Options."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

import click
from click.core import ParameterSource

from controller.commands.flag_parsing import BadFlag, settings_from
from controller.commands.flag_syntax import Rates
from controller.commands.flags import RUN_FLAGS
from controller.daemon.options import Options
from controller.webhooks.options import WebhookOptions
from pkg.aws.limiter import PUBLISHED_LIMITS, Limit
from pkg.aws.operations import SERVICE_IDS
from pkg.k8s.client import own_namespace
from pkg.runtime.tuning import Tuning

_SERVICES = {name.lower(): service for service, service_id in SERVICE_IDS.items() for name in (service, service_id)}
_LOG_LEVELS = ("debug", "info", "warning", "error")


def options_from(context: click.Context) -> Options:
    values = context.params
    given = {name for name in values if context.get_parameter_source(name) is not ParameterSource.DEFAULT}
    return options_of(values, given, context.args)


def options_of(values: Mapping[str, Any], given: set[str], extra_arguments: list[str]) -> Options:
    """Makes the Options from the flags' values. `given` names the flags that were not left at their defaults."""
    settings = settings_from(values)
    return Options(
        dry_run=values["dry_run"],
        settings=settings,
        tuning=_tuning(values, given),
        kubeconfig=values["kubeconfig"],
        log_level=values["log_level"] if values["log_level"] in _LOG_LEVELS else "info",
        region=values["aws_region"],
        vpc_tags=values["aws_vpc_tags"],
        endpoints=_endpoints(values["aws_api_endpoints"]),
        limits=_limits(values["aws_rate_scale"], values["aws_api_throttle"]),
        retries=values["aws_max_retries"],
        lease=values["leader_election_id"] if values["enable_leader_election"] and not values["dry_run"] else None,
        probe_address=values["health_probe_bind_addr"],
        metrics_address=values["metrics_bind_addr"],
        webhooks=_webhooks(values),
        warnings=tuple(_warnings(values, given, extra_arguments)),
    )


def _tuning(values: Mapping[str, Any], given: set[str]) -> Tuning:
    audit_period = values["audit_period"]
    if "audit_period" not in given:
        audit_period = min(audit_period, values["sync_period"] or audit_period)
    return Tuning(
        state_namespace=values["leader_election_namespace"] or own_namespace() or "kube-system",
        audit_period=audit_period,
        ingress_workers=values["ingress_max_concurrent_reconciles"] or 1,
        service_workers=values["service_max_concurrent_reconciles"] or 1,
        binding_workers=values["targetgroupbinding_max_concurrent_reconciles"] or 1,
        gateway_workers={name: values[f"{name}_gateway_max_concurrent_reconciles"] or 1 for name in ("alb", "nlb")},
        accelerator_workers=values["globalaccelerator_max_concurrent_reconciles"] or 1,
        accelerator_max_backoff=max(0.1, values["globalaccelerator_max_exponential_backoff_delay"]),
        binding_max_backoff=max(0.1, values["targetgroupbinding_max_exponential_backoff_delay"]),
    )


def _by_service(named: Mapping[str, Any]) -> dict[str, Any]:
    return {_SERVICES[name.lower()]: value for name, value in named.items() if name.lower() in _SERVICES}


def _endpoints(named: Mapping[str, str]) -> dict[str, str]:
    endpoints = {service: url for service, url in _by_service(named).items() if url}
    for url in endpoints.values():
        if not url.startswith(("http://", "https://")) or not url.partition("//")[2]:
            raise BadFlag(f"--aws-api-endpoints: {url} is no http:// or https:// URL.")
    return endpoints


def _limits(scale: float, rates: Rates) -> tuple[Limit, ...]:
    """Returns AWS's published limits times `scale`, except for the services that the user gives rates for."""
    replaced = _by_service(rates)
    kept = [limit for limit in PUBLISHED_LIMITS if scale and limit.service not in replaced]
    return (
        *(dataclasses.replace(limit, rate=limit.rate * scale, burst=max(1, limit.burst * scale)) for limit in kept),
        *(
            Limit(service, operations, rate, burst, from_user=True)
            for service, given in replaced.items()
            for operations, rate, burst in given
        ),
    )


def _webhooks(values: Mapping[str, Any]) -> WebhookOptions | None:
    managed = values["webhook_cert_secret"], values["webhook_service"], values["webhook_configuration"]
    if any(managed) and not all(managed):
        raise BadFlag("--webhook-cert-secret, --webhook-service and --webhook-configuration go together.")
    if values["webhook_bind_address"] == "0" or values["dry_run"]:
        return None
    defaults = {flag.field: flag.default for flag in RUN_FLAGS}  # upstream reads an empty value as the default
    files = (values[name] or defaults[name] for name in ("webhook_cert_dir", "webhook_cert_file", "webhook_key_file"))
    folder, certificate, key = files
    address = values["webhook_bind_address"].strip("[]"), values["webhook_bind_port"]
    return WebhookOptions(address, folder, certificate, key, values["kube_ca_pem_filepath"], *managed)


def _warnings(values: Mapping[str, Any], given: set[str], extra_arguments: list[str]) -> Iterator[str]:
    for flag in RUN_FLAGS:
        if not flag.implemented and flag.field in given:
            yield f"--{flag.name} is not implemented, and has no effect. {flag.help}"
    for name in ("aws-api-endpoints", "aws-api-throttle"):
        for service in values[name.replace("-", "_")]:
            if service.lower() not in _SERVICES:
                yield f"--{name}: {service} is not called. The services are {', '.join(SERVICE_IDS.values())}"
    if values["log_level"] not in _LOG_LEVELS:
        yield f"--log-level={values['log_level']} is unknown; using info"
    for argument in extra_arguments:
        yield f"the argument {argument} is ignored. A boolean flag takes its value after =, as in --enable-waf=false"
