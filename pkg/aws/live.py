"""What exists of one stack. Only the worker that holds the stack's key changes it, so it needs no lock."""

from typing import Any, NamedTuple, TypeVar

from msgspec.structs import replace

from pkg.aws.recent import LONGEST_LAG, RecentWrites
from pkg.model.routing import Rule
from pkg.model.stack import (
    GUESTS_TAG,
    MAIN_BALANCER,
    Listener,
    LoadBalancer,
    SecurityGroup,
    Stack,
    StackId,
    TargetGroup,
    with_details,
)
from pkg.model.state import Replacing
from pkg.runtime.clock import Clock

R = TypeVar("R")


class Entry(NamedTuple):
    resource: Any  # has `arn` and `tags`
    parent: str = ""  # the ARN of the resource that it goes with, as a rule goes with its listener
    foreign: bool = False  # it is somebody else's, and only contains or stands beside what is ours


class LiveStack:
    def __init__(self, stack_id: StackId, clock: Clock) -> None:
        self.id = stack_id
        self._clock = clock
        self.entries: dict[str, Entry] = {}
        self.recent: RecentWrites[str, Entry] = RecentWrites(clock)
        self.children_read = False
        self.stale = False
        self.routing_stale = False  # only its children are to be read again, without their tags and details
        self.reads = 0  # how often it has been read afresh
        # What may be ours although we have not seen it: a type and an ARN or a name, and since when.
        self.possibly_created: dict[tuple[type, str], float] = {}
        self.untagged_since: dict[str, float] = {}  # by ARN: what seems to be new, and shows no tags
        self.foreign_names: set[str] = set()  # that we would have used, and another stack has
        self.reread_at: float | None = None  # a read that may have lagged is repeated then
        self.incomplete = False  # a write of unknown outcome may not show until that read
        self.replacing: Replacing | None = None  # from the stored state; AWS cannot tell which of two is shown

    def __contains__(self, arn: str) -> bool:
        return arn in self.entries

    def of(self, resource_type: type[R]) -> list[R]:
        """Returns the resources of one type. Any thread may call it."""
        return [entry.resource for entry in list(self.entries.values()) if isinstance(entry.resource, resource_type)]

    @property
    def has_resources(self) -> bool:
        return bool(self.possibly_created) or any(not entry.foreign for entry in list(self.entries.values()))

    @property
    def shared_balancers(self) -> list[str]:
        """The ARNs of the stack's own load balancers to which other clusters are invited."""
        shared = (balancer.arn for balancer in self.of(LoadBalancer) if GUESTS_TAG in balancer.tags)
        return [arn for arn in shared if not self.entries[arn].foreign]

    def get(self, arn: str) -> Any:
        return self.entries[arn].resource

    def doubt(self, since: float | None = None) -> None:
        """Has the stack read again once a write whose answer we lack would show: a lost one, or the last leader's."""
        due = (self._clock.monotonic() if since is None else since) + LONGEST_LAG
        self.reread_at = max(due, self.reread_at or due)
        self.incomplete = True

    def learn(self, arn: str, **fields: Any) -> None:
        """Enter what a read has shown."""
        entry = self.entries[arn]
        self.entries[arn] = entry._replace(resource=with_details(entry.resource, **fields))

    def put(self, resource: Any, parent: str = "") -> None:
        """Enter a write of our own. So do `update` and `remove`."""
        self.entries[resource.arn] = Entry(resource, parent)
        self.recent.note(resource.arn, self.entries[resource.arn])

    def update(self, arn: str, **fields: Any) -> None:
        self.put(with_details(self.get(arn), **fields), self.entries[arn].parent)

    def remove(self, arn: str) -> None:
        for child in [child for child, entry in self.entries.items() if entry.parent == arn]:
            self.remove(child)
        self.entries.pop(arn, None)
        self.recent.note(arn, None)

    def snapshot(self) -> Stack:
        """Returns what exists as a frozen Stack, with each child inside its parent.

        Of two load balancers with one id, that whose address is shown comes first, and so does its security group.
        """
        rules: dict[str, list[Rule]] = {}
        foreign: dict[str, list[Rule]] = {}
        for rule in sorted(self.of(Rule), key=lambda rule: rule.priority):
            entry = self.entries[rule.arn]
            by_listener = foreign if entry.foreign else rules
            by_listener.setdefault(entry.parent, []).append(rule)
        listeners: dict[str, list[Listener]] = {}
        for listener in sorted(self.of(Listener), key=lambda listener: listener.port):
            complete = replace(
                listener, rules=tuple(rules.get(listener.arn, ())), foreign_rules=tuple(foreign.get(listener.arn, ()))
            )
            listeners.setdefault(self.entries[listener.arn].parent, []).append(complete)
        balancers = [
            replace(balancer, listeners=tuple(listeners.get(balancer.arn, ()))) for balancer in self.of(LoadBalancer)
        ]
        if replacing := self.replacing:
            balancers.sort(key=lambda balancer: (balancer.arn in replacing.old) == bool(replacing.switched))
        main = next((balancer for balancer in balancers if balancer.id == MAIN_BALANCER), None)
        attached = main.security_groups if main else ()
        roots = (entry for entry in list(self.entries.values()) if not entry.parent)
        others = (
            entry for entry in roots if not isinstance(entry.resource, LoadBalancer | TargetGroup | SecurityGroup)
        )
        return Stack(
            self.id,
            tuple(balancers),
            tuple(self.of(TargetGroup)),
            tuple(sorted(self.of(SecurityGroup), key=lambda group: group.arn not in attached)),
            others=tuple(self._with_children(entry.resource) for entry in others),
        )

    def _with_children(self, resource: Any) -> Any:
        """A type that has children names, as CHILDREN, the field that they go into."""
        field = getattr(resource, "CHILDREN", None)
        if field is None:
            return resource
        children = (entry.resource for entry in self.entries.values() if entry.parent == resource.arn)
        return replace(resource, **{field: tuple(map(self._with_children, children))})
