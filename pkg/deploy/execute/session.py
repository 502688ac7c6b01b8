"""What the writes of one plan share: the clients, the live stack, and the ARNs of what has just been made."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from pkg.aws import lookups
from pkg.aws.client import Aws, once_visible
from pkg.aws.errors import AwsError
from pkg.aws.inventory import Inventory
from pkg.aws.live import LiveStack
from pkg.aws.recent import LONGEST_LAG
from pkg.aws.targets import TargetInventory
from pkg.k8s.meta import Json
from pkg.model.problems import ConfigError
from pkg.model.settings import Settings
from pkg.runtime.clock import Clock
from pkg.runtime.priority import RequeueAfter
from pkg.runtime.writer import Writer


class PlanAgain(Exception):
    """A write has shown something that the planner must know. It is nobody's failure."""


@dataclass
class ApplySession:
    """Each write is entered in `live` at once, so a pass that ends early loses nothing."""

    aws: Aws
    writer: Writer
    settings: Settings
    clock: Clock
    inventory: Inventory
    targets: TargetInventory
    live: LiveStack
    arns: dict[str, str] = field(default_factory=dict)  # by reference
    # By reference: what create calls have returned, until `confirm_created` has checked whose it is.
    unconfirmed: dict[str, Any] = field(default_factory=dict)
    in_use: set[str] = field(default_factory=set)  # of those answers, the ARNs that were evidently there before
    _tags: dict[str, dict[str, str]] = field(default_factory=dict)

    def arn(self, value: str) -> str:
        """Returns the ARN for a reference to what this plan has made. Any other value is returned as it is."""
        return self.arns.get(value, value)

    def created(self, reference: str, resource: Any, parent: str = "") -> None:
        self.arns[reference] = resource.arn
        self.live.put(resource, parent)

    def call(self, service: str, operation: str, /, **params: object) -> Json:
        """Calls AWS. After a creation it retries briefly, since the new resource may not be visible yet."""
        if self.arns:
            return once_visible(lambda: self.aws.call(service, operation, **params))
        return self.aws.call(service, operation, **params)

    def elb(self, operation: str, /, **params: object) -> Json:
        return self.call("elbv2", operation, **params)

    @contextlib.contextmanager
    def deleting(self, arn: str) -> Iterator[None]:
        """Wraps a delete call, and drops the resource from `live`. That it has gone already is no error."""
        try:
            yield
        except AwsError as error:
            if not error.not_found:
                raise
        self.live.remove(arn)

    @contextlib.contextmanager
    def creating(self, resource: Any) -> Iterator[None]:
        """Wraps a create call, and notes the name first, so that the resource is found if the answer is lost."""
        key = type(resource), resource.name
        is_first_attempt = key not in self.live.possibly_created
        self.live.possibly_created[key] = self.clock.monotonic()
        try:
            yield
        except (AwsError, RequeueAfter) as error:
            if is_first_attempt and not (isinstance(error, AwsError) and error.outcome_unknown):
                del self.live.possibly_created[key]
            raise

    def confirm_created(self, noun: str, wanted: Any) -> Any:
        """Enters what a create call has returned in `live` and returns it, if it is the stack's own.

        ELB's create calls return an existing resource of the same name, so check the tags of what they return.
        """
        answer = self.unconfirmed[wanted.arn]
        if answer.arn not in self._tags:
            unread = [other.arn for other in self.unconfirmed.values() if other.arn not in self._tags]
            self._tags |= lookups.tags_of(self.aws, unread)
        del self.unconfirmed[wanted.arn]
        tags = self._tags.get(answer.arn)
        untagged_since = self.live.untagged_since.setdefault(answer.arn, self.clock.monotonic())
        if not tags and self.clock.monotonic() < untagged_since + LONGEST_LAG:
            self.live.doubt()  # should nobody want it any more by then, a later read must still find it
            raise RequeueAfter(1, f"the tags of the {noun} {wanted.name} do not show yet")
        del self.live.untagged_since[answer.arn]
        self.live.possibly_created.pop((type(wanted), wanted.name), None)
        self.check_owner(noun, wanted, tags or {})
        self.created(wanted.arn, replace(answer, id=(tags or {})[self.live.id.resource_tag], tags=tags))
        return self.live.get(answer.arn)

    def check_name(self, noun: str, kind: str, wanted: Any) -> None:
        """Raises if somebody else's resource has the wanted name. `kind` is as `lookups.describe` takes it."""
        for described in lookups.describe(self.aws, kind, [wanted.name]):
            arn = described[f"{kind}Arn"]
            if (tags := lookups.tags_of(self.aws, [arn]).get(arn)) is not None:
                self.check_owner(noun, wanted, tags)

    def check_owner(self, noun: str, wanted: Any, tags: dict[str, str]) -> None:
        """Raises unless the tags are this stack's: PlanAgain if another name will do, or else a ConfigError."""
        if self.inventory.owner(tags) == self.live.id:
            return
        # One with no stack's tags may be our own that has lost them, so no second one is made beside it.
        if lookups.stack_of(tags) and not wanted.name_is_chosen:
            self.live.foreign_names.add(wanted.name)
            raise PlanAgain
        raise ConfigError(
            f"the {noun} {wanted.name} exists, and belongs to {lookups.describe_owner(tags)}",
            f"Choose another name, or delete that {noun}",
        )
