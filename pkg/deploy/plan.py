"""A plan: typed changes, in the order that keeps every request routed as before or as after."""

from dataclasses import dataclass
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

from pkg.k8s.bindings import Binding
from pkg.model.routing import Rule
from pkg.model.stack import BindingTemplate, Listener, LoadBalancer, SecurityGroup, TargetGroup

R = TypeVar("R", SecurityGroup, LoadBalancer, TargetGroup, Listener, Rule, BindingTemplate, Binding)
_NOUNS = {
    SecurityGroup: "security group",
    LoadBalancer: "load balancer",
    TargetGroup: "target group",
    Listener: "listener",
    Rule: "rule",
    BindingTemplate: "binding",
    Binding: "binding",
}


class FieldChange(NamedTuple):
    name: str
    old: Any
    new: Any


@dataclass(frozen=True)
class Change(Generic[R]):
    """A resource that does not exist yet has a reference for its ARN, by which later changes name it."""

    VERB: ClassVar[str]
    resource: R
    name: str
    parent: str = ""  # a listener's load balancer, or a rule's listener
    fields: tuple[FieldChange, ...] = ()
    risk: str = ""  # how it can drop traffic
    owner: str = ""  # the object to blame if AWS refuses it

    @property
    def noun(self) -> str:
        return _NOUNS[type(self.resource)]

    @property
    def takes_away(self) -> bool:
        """Such a change is made only after a fresh read."""
        return False

    def touches(self, *names: str) -> bool:
        return any(found.name in names for found in self.fields)

    def __str__(self) -> str:
        fields = f" ({', '.join(found.name for found in self.fields)})" if self.fields else ""
        return f"{self.VERB} {self.noun} {self.name}{fields}"


class Create(Change[R]):
    VERB = "create"


class Update(Change[R]):
    """Gives the named fields the values that `resource` has."""

    VERB = "update"

    @property
    def takes_away(self) -> bool:
        sets = ("permissions", "extra_certificates")
        return any(found.name in sets and set(found.old) - set(found.new) for found in self.fields)


class Delete(Change[R]):
    VERB = "delete"

    @property
    def takes_away(self) -> bool:
        return True


class Reorder(Change[Listener]):
    """Gives the listener's rules the priorities 1..n, all at once."""

    VERB = "reorder the rules of"


Plan = list[Change[Any]]
