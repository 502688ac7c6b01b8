"""What the writes of one pass share: the clients, the live tables, and the ARNs of what has just been made."""

from dataclasses import dataclass, field

from pkg.aws import lookups
from pkg.aws.client import Aws, once_visible, tag_list
from pkg.aws.details import attribute_kind
from pkg.aws.errors import AwsError
from pkg.aws.live import LiveStack
from pkg.k8s.meta import Json
from pkg.model.problems import ConfigError
from pkg.model.settings import Settings
from pkg.runtime.priority import RequeueAfter


class Refused(Exception):
    """Trying again will not help until something changes."""

    def __init__(self, fault: ConfigError, owner: str = "") -> None:
        super().__init__(str(fault))
        self.fault, self.owner = fault, owner


@dataclass
class Site:
    aws: Aws
    live: LiveStack
    settings: Settings
    now: float
    arns: dict[str, str] = field(default_factory=dict)

    def arn(self, value: str) -> str:
        return self.arns.get(value, value)

    def created(self, reference: str, arn: str) -> None:
        self.arns[reference] = arn
        self.live.recent[arn] = self.now

    def call(self, service: str, operation: str, /, **params: object) -> Json:
        """What this pass has made may not be visible to the next call yet."""
        if self.arns:
            return once_visible(lambda: self.aws.call(service, operation, **params))
        return self.aws.call(service, operation, **params)

    def elb(self, operation: str, /, **params: object) -> Json:
        return self.call("elbv2", operation, **params)

    def delete(self, service: str, operation: str, arn: str, parameter: str) -> None:
        try:
            self.aws.call(service, operation, **{parameter: arn})
        except AwsError as error:
            if not error.not_found:
                raise
        self.live.remove(arn)

    def retag(self, arn: str, tags: dict[str, str]) -> None:
        old: dict[str, str] = self.live.get(arn).tags
        added, removed = tag_list(dict(tags.items() - old.items())), sorted(old.keys() - tags.keys())
        if arn.startswith("sg-"):
            if added:
                self.call("ec2", "CreateTags", Resources=[arn], Tags=added)
            if removed:
                self.call("ec2", "DeleteTags", Resources=[arn], Tags=[{"Key": key} for key in removed])
        else:
            if added:
                self.elb("AddTags", ResourceArns=[arn], Tags=added)
            if removed:
                self.elb("RemoveTags", ResourceArns=[arn], TagKeys=removed)
        self.live.update(arn, tags=tags)

    def set_attributes(self, arn: str, wanted: dict[str, str] | None) -> None:
        old: dict[str, str] = self.live.get(arn).attributes or {}
        if changed := dict((wanted or {}).items() - old.items()):
            kind = attribute_kind(arn)
            self.elb(f"Modify{kind}Attributes", Attributes=tag_list(changed), **{f"{kind}Arn": arn})
            self.live.update(arn, attributes=old | changed)

    def check_owner(self, noun: str, name: str, arn: str, tags: dict[str, str] | None, owner: str = "") -> None:
        """A create call may answer with a resource of the same name that is somebody else's."""
        if tags is None:
            raise RequeueAfter(1, f"the {noun} {name} is not visible yet")
        if (lookups.cluster_of(tags), lookups.stack_of(tags)) != (self.settings.cluster_name, self.live.id):
            self.live.recent.pop(arn, None)
            wrong = f"the {noun} {name} exists, and belongs to {lookups.describe_owner(tags)}"
            raise Refused(ConfigError(wrong, f"Choose another name, or delete that {noun}"), owner)
