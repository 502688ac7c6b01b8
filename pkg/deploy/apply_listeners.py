"""Writes to listeners and rules."""

from msgspec.structs import replace

from pkg.aws.client import tag_list
from pkg.aws.resource_codec import decode_listener, encode_listener
from pkg.aws.rule_codec import encode_actions, encode_conditions, encode_transforms
from pkg.deploy.matching import resolve_actions
from pkg.deploy.plan import Change
from pkg.deploy.site import Site
from pkg.model.routing import Rule
from pkg.model.stack import Listener

_SETTINGS = ("protocol", "certificate", "ssl_policy", "alpn_policy", "mutual_tls", "default_actions", "client_secret")


def _resolved(site: Site, listener: Listener) -> Listener:
    return replace(listener, default_actions=resolve_actions(listener.default_actions, site.arns))


def create_listener(site: Site, change: Change[Listener]) -> None:
    listener, parent = _resolved(site, change.resource), site.arn(change.parent)
    request = encode_listener(listener)
    found = site.elb("CreateListener", LoadBalancerArn=parent, Tags=tag_list(listener.tags), **request)["Listeners"][0]
    arn = found["ListenerArn"]
    site.live.listeners[arn], site.live.parents[arn] = decode_listener(found, listener.tags), parent
    site.created(listener.arn, arn)
    site.set_attributes(arn, listener.attributes)


def update_listener(site: Site, change: Change[Listener]) -> None:
    arn, live = site.arn(change.resource.arn), site.live
    if change.touches(*_SETTINGS):
        found = site.elb("ModifyListener", ListenerArn=arn, **encode_listener(_resolved(site, change.resource)))
        old, new = live.listeners[arn], decode_listener(found["Listeners"][0], live.listeners[arn].tags)
        extra = old.extra_certificates if new.certificate else ()
        live.listeners[arn] = replace(new, extra_certificates=extra, attributes=old.attributes)
    for field in change.fields:
        if field.name == "extra_certificates":
            for verb, arns in (("Add", set(field.new) - set(field.old)), ("Remove", set(field.old) - set(field.new))):
                for certificate in sorted(arns):
                    site.elb(
                        f"{verb}ListenerCertificates", ListenerArn=arn, Certificates=[{"CertificateArn": certificate}]
                    )
            live.update(arn, extra_certificates=field.new)
        elif field.name == "tags":
            site.retag(arn, field.new)
        elif field.name == "attributes":
            site.set_attributes(arn, field.new)


def create_rule(site: Site, change: Change[Rule]) -> None:
    rule, parent = change.resource, site.arn(change.parent)
    actions = resolve_actions(rule.actions, site.arns)
    arn = site.elb(
        "CreateRule",
        ListenerArn=parent,
        Priority=rule.priority,
        Conditions=encode_conditions(rule.conditions),
        Actions=encode_actions(actions, rule.client_secret),
        Transforms=encode_transforms(rule.transforms),
        Tags=tag_list(rule.tags),
    )["Rules"][0]["RuleArn"]
    site.live.rules[arn] = replace(rule, arn=arn, actions=actions, client_secret=None, owner="")
    site.live.parents[arn] = parent
    site.created(rule.arn, arn)


def update_rule(site: Site, change: Change[Rule]) -> None:
    rule = change.resource
    if change.touches("actions", "transforms", "client_secret"):
        actions = resolve_actions(rule.actions, site.arns)
        site.elb(
            "ModifyRule",
            RuleArn=rule.arn,
            Actions=encode_actions(actions, rule.client_secret),
            Transforms=encode_transforms(rule.transforms),
            ResetTransforms=True if change.touches("transforms") and not rule.transforms else None,
        )
        site.live.update(rule.arn, actions=actions, transforms=rule.transforms)
    site.retag(rule.arn, rule.tags)


def reorder_rules(site: Site, listener: Listener) -> None:
    wanted = {site.arn(rule.arn): priority for priority, rule in enumerate(listener.rules, 1)}
    moved = {arn: priority for arn, priority in wanted.items() if site.live.rules[arn].priority != priority}
    site.elb("SetRulePriorities", RulePriorities=[{"RuleArn": arn, "Priority": to} for arn, to in moved.items()])
    for arn, priority in moved.items():
        site.live.update(arn, priority=priority)
