"""What exists in AWS, for all stacks.

It is read in bulk once per leadership, and from then on kept current by our own writes. So the calls for a change grow
with the change, not with the account. A stack is read afresh by the audit, after an error, and before a deletion.
After an edit, only its listeners and rules are.
The inventory names no kind of resource: each kind brings a Reader.
"""

import itertools
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, TypeVar

from msgspec.structs import replace

from pkg.aws import lookups
from pkg.aws.client import Aws
from pkg.aws.errors import AwsError
from pkg.aws.live import Entry, LiveStack
from pkg.aws.recent import LONGEST_LAG, overlaid
from pkg.model.guests import guest_of, maker_of
from pkg.model.settings import Settings
from pkg.model.stack import GUESTS_TAG, StackId, detail_of, with_details
from pkg.runtime.clock import Clock
from pkg.runtime.priority import Priority, at_least

R = TypeVar("R")
DetailReader = Callable[[Aws, str], Any]


class Reader:
    """Reads one kind of resource. It may leave out the id, and ELB's tags: the inventory fills those in."""

    type: ClassVar[type] = object
    # Fields that cost a call of their own. Each is None until a stack that manages it asks for it.
    details: ClassVar[Mapping[str, DetailReader]] = {}
    details_when_new: ClassVar[Mapping[str, Any]] = {}  # what they are on a resource that we have just created

    def survey(self, aws: Aws, vpc_id: str) -> Iterable[Any]:
        """Returns all that may belong to any stack. A kind that goes with a parent has `read_children` instead."""
        return ()

    def read(self, aws: Aws, vpc_id: str, stack_id: StackId, known: Collection[str]) -> Iterable[Any]:
        """Returns one stack's resources. `known` are the ARNs and names that it may have."""
        return ()

    def read_foreign(self, aws: Aws, vpc_id: str, stack_id: StackId) -> Iterable[Any]:
        """Returns what is somebody else's, and may have children that are the stack's."""
        return ()

    def read_children(self, aws: Aws, parent: Any) -> Iterable[Any]:
        """Returns the resources that go with `parent`, which is any that an earlier Reader has found."""
        return ()

    def reread_children(self, aws: Aws, parent: Any, known: Mapping[str, Entry]) -> Iterable[Any]:
        """Returns the same after an edit. It may spare the calls that cannot show a loss of what is `known`."""
        return self.read_children(aws, parent)


@dataclass
class _Survey:
    begun: float
    stacks: dict[StackId, LiveStack] = field(default_factory=dict)
    other_names: set[tuple[type, str]] = field(default_factory=set)


class Inventory:
    def __init__(self, aws: Aws, settings: Settings, clock: Clock, readers: Sequence[Reader]) -> None:
        self._aws = aws
        self._settings = settings
        self._clock = clock
        self._readers = readers
        self._loading = threading.Lock()
        self._survey: _Survey | None = None
        self._resurveyed = 0.0
        self.assumed_tags: dict[str, dict[str, str]] = {}  # by ARN: for a plan of what would follow from a new tag

    def _loaded(self) -> _Survey:
        if self._survey is None:
            with self._loading, at_least(Priority.EDIT):
                self._survey = self._survey or self._read_all()
        return self._survey

    @property
    def is_loaded(self) -> bool:
        return self._survey is not None

    @property
    def loaded_at(self) -> float:
        return self._loaded().begun

    def stack(self, stack_id: StackId) -> LiveStack:
        """Returns the stack with its listeners and rules, read again if stale. Only the stack's worker may call it."""
        live = self.peek(stack_id)
        if live.routing_stale:
            self._check_shared_balancers(live)
        if live.stale or not live.children_read:
            self._read_stack(live)
        elif live.routing_stale:
            self._read_stack(live, known=live.entries)
        return live

    def stacks(self) -> list[LiveStack]:
        """Returns all stacks, to any thread. Their listeners and rules may not have been read."""
        return list(self._loaded().stacks.values())

    def peek(self, stack_id: StackId) -> LiveStack:
        """Returns the stack as it was last read."""
        return self._stack_in(self._loaded(), stack_id)

    def forget(self, stack_id: StackId) -> None:
        """Drops the stack, if it has nothing left."""
        if self._survey and not self.peek(stack_id).has_resources:
            self._survey.stacks.pop(stack_id, None)

    def detail(self, live: LiveStack, arn: str, name: str, *, afresh: bool = False) -> Any:
        """Returns a field that costs a call of its own, and reads it if need be."""
        resource = live.get(arn)
        if afresh or detail_of(resource, name) is None:
            reader = next(
                reader for reader in self._readers if isinstance(resource, reader.type) and name in reader.details
            )
            live.learn(arn, **{name: reader.details[name](self._aws, arn)})
        return detail_of(live.get(arn), name)

    def as_new(self, resource: R) -> R:
        """Returns a resource that we have just created, with those of its details that need no read."""
        for reader in self._readers:
            if isinstance(resource, reader.type):
                resource = with_details(resource, **reader.details_when_new)
        return resource

    def look_for(self, stack_id: StackId, resource_type: type, arn: str) -> bool:
        """Whether a resource has been given the stack's tags since the survey. The stack's next read then has it."""
        if self.owner((lookups.tags_of(self._aws, [arn]) | self.assumed_tags).get(arn, {})) != stack_id:
            return False
        live = self.peek(stack_id)
        is_news = (resource_type, arn) not in live.possibly_created
        live.possibly_created[resource_type, arn] = self._clock.monotonic()
        live.stale = True
        return is_news

    def has_seen(self, resource_type: type, name: str) -> bool:
        """Whether the name has been seen on anybody's resource."""
        ours: Iterator[Any] = itertools.chain.from_iterable(live.of(resource_type) for live in self.stacks())
        return (resource_type, name) in self._loaded().other_names or any(resource.name == name for resource in ours)

    def resurvey(self) -> None:
        """Look for resources with our tags that the stacks do not know of. Each finds them when it is next read."""
        known = self._loaded()
        latest = self._read_all()
        known.other_names = latest.other_names
        for stack_id, fresh in latest.stacks.items():
            live = self.peek(stack_id)
            for arn in fresh.entries.keys() - live.entries.keys() - live.recent.current().keys():
                live.possibly_created.setdefault((type(fresh.get(arn)), arn), 0)
        self._resurveyed = latest.begun

    def resurvey_once_settled(self) -> None:
        """The first survey may have lagged the last leader's writes. One later survey makes up for that."""
        with self._loading:
            if self._resurveyed < self.loaded_at + LONGEST_LAG <= self._clock.monotonic():
                self.resurvey()

    def owner(self, tags: dict[str, str]) -> StackId | None:
        """Returns the stack of this cluster that a resource's tags name."""
        return lookups.stack_of(tags) if lookups.cluster_of(tags) == self._settings.cluster_name else None

    def _stack_in(self, survey: _Survey, stack_id: StackId) -> LiveStack:
        return survey.stacks.get(stack_id) or survey.stacks.setdefault(stack_id, LiveStack(stack_id, self._clock))

    def _read_all(self) -> _Survey:
        survey = _Survey(self._clock.monotonic())
        resources = [
            resource for reader in self._readers for resource in reader.survey(self._aws, self._settings.aws_vpc_id)
        ]
        uses_tagging_api = self._settings.enabled("EnableRGTAPI") and any(map(_is_of_elb, resources))
        tags = lookups.tagged_for(self._aws, self._settings.cluster_name) if uses_tagging_api else None
        for resource in self._with_tags(resources, tags):
            if owner := self.owner(resource.tags):
                self._stack_in(survey, owner).entries[resource.arn] = _entry(resource, owner)
            else:
                survey.other_names.add((type(resource), resource.name))
        return survey

    def _with_tags(self, resources: Sequence[Any], tags: Mapping[str, dict[str, str]] | None = None) -> list[Any]:
        if tags is None:
            tags = lookups.tags_of(self._aws, [resource.arn for resource in resources if _is_of_elb(resource)])
        tags = {**tags, **self.assumed_tags}
        return [
            replace(resource, tags=tags[resource.arn]) if resource.arn in tags else resource for resource in resources
        ]

    def _check_shared_balancers(self, live: LiveStack) -> None:
        """Reads their tags. One that a guest has taken over is dropped, even if we have only just written to it."""
        arns = [arn for arn in live.shared_balancers if (type(live.get(arn)), arn) not in live.possibly_created]
        for balancer in self._with_tags([live.get(arn) for arn in arns]):
            live.stale |= balancer.tags != live.get(balancer.arn).tags
            if maker_of(balancer.tags) and self.owner(balancer.tags) != live.id:
                live.remove(balancer.arn)

    def _read_stack(self, live: LiveStack, known: Mapping[str, Entry] | None = None) -> None:
        """Reads the stack's children, and its parents too if it is stale. A failed read changes nothing.

        Children that are `known` keep their tags and details, so that the calls do not grow with the rules.
        """
        begun = self._clock.monotonic()
        writes = live.recent.current()
        was_stale = live.stale
        if not was_stale:  # the parents are not read, and our copies of them are no older than our writes
            writes = {arn: written for arn, written in writes.items() if written is None or written.parent}
        possibly_created = dict(live.possibly_created)
        read = self._read_parents(live, possibly_created) if was_stale else _parents_of(live)
        for reader in self._readers:
            foreign = self._with_tags(list(reader.read_foreign(self._aws, self._settings.aws_vpc_id, live.id)))
            read |= {resource.arn: Entry(resource, foreign=True) for resource in foreign}
        parents = {arn: entry for arn, entry in overlaid(read, writes).items() if not entry.parent}
        read |= self._read_children(live, [entry.resource for entry in parents.values()], known or {})
        entries = overlaid(read, writes)
        while orphans := [arn for arn, entry in entries.items() if entry.parent and entry.parent not in entries]:
            for arn in orphans:
                del entries[arn]
        live.entries = entries
        live.children_read = True
        live.routing_stale = False
        if not was_stale:
            self._reread_if_contradicted(live, writes, read, begun)
            return
        live.stale = False
        live.reads += 1
        for key, since in possibly_created.items():
            if begun >= since + LONGEST_LAG:
                del live.possibly_created[key]
        if live.reread_at is not None and begun >= live.reread_at:
            live.reread_at = None
            live.incomplete = False
        self._reread_if_contradicted(live, writes, read, begun)

    def _reread_if_contradicted(
        self, live: LiveStack, writes: Mapping[str, Entry | None], read: Mapping[str, Entry], begun: float
    ) -> None:
        if any(self._contradicts(written, read.get(arn)) for arn, written in writes.items()):
            live.reread_at = max(live.reread_at or 0, begun + LONGEST_LAG)  # it may have been drift, and not lag

    def _contradicts(self, written: Entry | None, read: Entry | None) -> bool:
        """Whether a read shows something other than what we have written. None is a resource that is not there."""
        if written is None or read is None:
            return written != read
        fields = (name for name in read.resource.__struct_fields__ if getattr(read.resource, name) is not None)
        return any(getattr(read.resource, name) != getattr(written.resource, name) for name in fields)

    def _read_parents(self, live: LiveStack, possibly_created: Collection[tuple[type, str]]) -> dict[str, Entry]:
        resources: list[Any] = []
        for reader in self._readers:
            known = {arn for arn, entry in live.entries.items() if type(entry.resource) is reader.type}
            known |= {key for resource_type, key in possibly_created if resource_type is reader.type}
            resources += reader.read(self._aws, self._settings.aws_vpc_id, live.id, known)
        ours = (resource for resource in self._with_tags(resources) if self.owner(resource.tags) == live.id)
        return {resource.arn: _entry(resource, live.id) for resource in ours}

    def _read_children(self, live: LiveStack, parents: list[Any], known: Mapping[str, Entry]) -> dict[str, Entry]:
        entries: dict[str, Entry] = {}
        for reader in self._readers:
            for parent in [*parents, *(entry.resource for entry in entries.values())]:
                try:
                    children = reader.reread_children(self._aws, parent, known)
                    entries |= {child.arn: Entry(child, parent.arn) for child in children}
                except AwsError as error:
                    if not error.not_found:  # it is too new to show; or it has gone, which our next write finds out
                        raise
        tagged = [arn for arn in entries if arn in known and arn not in live.untagged_since]
        seen = {arn: self._as_known(entries.pop(arn), known[arn]) for arn in tagged}
        has_guests = any(GUESTS_TAG in getattr(parent, "tags", ()) for parent in parents)
        # On a load balancer that is shared, only its tags tell whose a rule is.
        if not (live.id.outside_balancer or has_guests or self._settings.enabled("ListenerRulesTagging")):
            return seen | entries
        return seen | {
            child.arn: Entry(child, entries[child.arn].parent, self._is_foreign(live, child, has_guests=has_guests))
            for child in self._with_tags([entry.resource for entry in entries.values()])
        }

    def _is_foreign(self, live: LiveStack, child: Any, *, has_guests: bool) -> bool:
        """A rule that has just appeared among guests may be theirs although its tags do not show yet."""
        tags, now = getattr(child, "tags", {}), self._clock.monotonic()
        if live.id.outside_balancer:
            return self.owner(tags) != live.id
        is_new = has_guests and live.children_read and child.arn not in live
        since = live.untagged_since.pop(child.arn, now if is_new else None)
        if not tags and since is not None and now < since + LONGEST_LAG:
            live.untagged_since[child.arn] = since
            return True
        return bool(guest_of(tags))

    def _as_known(self, read: Entry, known: Entry) -> Entry:
        """Returns a child as it was just read, with the tags and details that we had."""
        readers = (reader for reader in self._readers if isinstance(read.resource, reader.type))
        details = {name: detail_of(known.resource, name) for reader in readers for name in reader.details}
        if hasattr(known.resource, "tags"):  # an accelerator's children have none
            details["tags"] = known.resource.tags
        return known._replace(resource=with_details(read.resource, **details))


def _parents_of(live: LiveStack) -> dict[str, Entry]:
    return {arn: entry for arn, entry in live.entries.items() if not entry.parent}


def _is_of_elb(resource: Any) -> bool:
    return ":elasticloadbalancing:" in resource.arn


def _entry(resource: Any, owner: StackId) -> Entry:
    return Entry(replace(resource, id=resource.tags[owner.resource_tag]))
