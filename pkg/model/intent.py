"""What an object asks for, apart from the stack that is built for it. The judge checks the one against the other.

A builder may fail to build something, or a neighbour's setting may undo it. So the builders do not decide whether a
result is safe. They only say what was asked.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

from pkg.model.owner import Owner
from pkg.model.problems import Problem
from pkg.model.routing import Action

ANYBODY = "*"


def is_trusted(namespace: str, trusted: frozenset[str]) -> bool:
    """`trusted` is what `lbc/trust` lists."""
    return namespace in trusted or ANYBODY in trusted


class GuardType(Enum):
    SIGN_IN = auto()  # or a token
    CLIENT_CERTIFICATE = auto()
    SOURCES = auto()
    INTERNAL = auto()
    WEB_ACL = auto()
    TLS = auto()
    BACKEND_TLS = auto()
    UNBUILT = auto()  # it was asked for in a way that nothing can satisfy, such as by a misspelt key


@dataclass(frozen=True)
class Guard:
    """Something that a request must pass before it reaches one of the object's backends."""

    type: GuardType
    field: str  # where it is asked for
    wrong: str  # what the user is told if a request can get round it
    remedy: str

    # Which guard of its type it must be. Without these, any will do.
    sources: tuple[str, ...] = ()  # the most that may be admitted: CIDRs and prefix lists
    action: Action | None = None
    web_acl: str = ""

    # Which of the object's routes it is for. Without these, all.
    ports: frozenset[int] | None = None
    rules: frozenset[str] | None = None  # by identity
    groups: frozenset[str] | None = None  # target groups, by reference or ARN

    yields_to_trust: bool = False  # a member that the object trusts may undo it with a shared setting
    is_implied: bool = False  # it was not written, so it counts only against a change


class UnaskedGuard(Enum):
    """What is built for a guard's sake, although no setting names it. Upstream leaves it out."""

    HTTPS_PORT = auto()
    REDIRECT = auto()
    SIGN_IN_ON_SPLIT = auto()


@dataclass(frozen=True)
class SettingUse:
    """A member names a setting that it shares with the others, or did when it was last deployed."""

    claim: str  # its key in the member's record
    setting: str  # as `judge.settings` names it; keys that override each other have the same
    field: str
    port: int | None = None  # None for all
    is_named: bool = True
    was_named: bool = False
    is_changed: bool = True


@dataclass(frozen=True)
class DeadEnd:
    """Rules that name a backend which is not there. Some or all of their requests reach nothing."""

    rules: frozenset[str]  # by identity
    problem: Problem


class Leave(Enum):
    """By what an object may use another namespace's resource."""

    TRUST = auto()  # the lender's `lbc/trust`
    GRANT = auto()  # a ReferenceGrant
    NONE = auto()
    UNKNOWN = auto()  # something could not be read, so nothing begins and nothing is taken back

    def key(self, resource: str) -> str:
        """Returns how `Judged.borrowed` says that the resource is used by this leave."""
        return f"grant:{resource}" if self is Leave.GRANT else resource


@dataclass(frozen=True)
class Loan:
    """An object uses a resource that was made for another namespace."""

    resource: str  # its ARN
    leave: Leave
    is_in_use: bool  # by this object, in AWS
    field: str
    wrong: str
    remedy: str
    always_needed_leave: bool = False  # no controller would have let it begin without, so it has been taken back


@dataclass(frozen=True)
class CertificateUse:
    """A member has a certificate on a listener that it shares with other namespaces, or asks to."""

    port: int
    arn: str  # or a reference
    id: str  # it stays the same when the certificate gets its ARN
    names: tuple[str, ...]  # none if they are not known
    old_names: tuple[str, ...]  # those that ACM has for it now
    digest: str = ""  # of an import; copies of one Secret have the same

    def is_same_as(self, other: "CertificateUse") -> bool:
        return self.port == other.port and (self.digest or self.arn) == (other.digest or other.arn)


@dataclass(frozen=True)
class Intent:
    """One object's. A frozen member has one too, since it has something to lose."""

    owner: Owner
    created: float = 0
    is_working: bool = True  # its spec has been built
    trusts: frozenset[str] = frozenset()  # namespaces, or ANYBODY
    order: int = 0  # of its rules among the members'
    routes: frozenset[tuple[int, str]] = frozenset()  # each rule's port and identity, even if that was left out
    ports: frozenset[int] = frozenset()  # of an Ingress, with those that only redirect
    ports_field: str = ""
    guards: Sequence[Guard] = ()
    shared_guards: Sequence[Guard] = ()  # for the routes of every member, as a Gateway's are
    unasked_guards: frozenset[UnaskedGuard] = frozenset()  # only `lbc doctor` reads them
    settings: Sequence[SettingUse] = ()
    dead_ends: Sequence[DeadEnd] = ()
    loans: Sequence[Loan] = ()
    certificates: Sequence[CertificateUse] = ()
    neighbours_groups: Mapping[str, str] = field(default_factory=dict)  # those that it names by ARN, and where
    own_foreign_rules: frozenset[str] = frozenset()  # by ARN: its namespace's, that another stack has put there
    securing: tuple[str, ...] = ()  # see `Judged.securing`

    def trusts_namespace(self, namespace: str) -> bool:
        return namespace == self.owner.namespace or is_trusted(namespace, self.trusts)
