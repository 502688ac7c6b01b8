"""The journal of bindings. Targets that only follow their pods are left to the log: they would drown all else."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from pkg.journal.edits import Edit, edit_between
from pkg.journal.entries import new_entry
from pkg.journal.journal import Journal, Page
from pkg.journal.record import Why
from pkg.k8s.bindings import Binding
from pkg.k8s.core import Service
from pkg.k8s.meta import Json, Object, Ref
from pkg.model.names import name_in
from pkg.model.owner import owned_by
from pkg.model.stack import Target

_LONGEST_EFFECT = 300.0  # of an edit on targets: old ones are kept until a new one is healthy


@dataclass
class _Pending:
    edit: Edit
    verbs: set[str] = field(default_factory=lambda: {"register", "deregister"})  # it explains one write of each


class TargetJournal:
    def __init__(self, journal: Journal, owner_of: Callable[[Binding], Object | None]) -> None:
        """`owner_of` gives the object that asks for a binding's target group."""
        self._journal = journal
        self._owner_of = owner_of
        self._pending: dict[str, _Pending] = {}  # by the binding's key

    def heard(self, key: str, old: Object | None, new: Object | None) -> None:
        """Notes an edit of what chooses a binding's targets: its Service, or itself if a user has written it."""
        edit = edit_between(old, new, self._journal.clock.now()) if _choice(old) != _choice(new) else None
        if edit:
            self._pending[key] = _Pending(edit)

    def forget(self, key: str) -> None:
        self._pending.pop(key, None)

    def wrote(self, binding: Binding, verb: str, targets: Iterable[Target], *, is_repair: bool = False) -> None:
        pending = self._pending.get(binding.key)
        if is_repair:
            edit = None
        elif pending and verb in pending.verbs and self._journal.clock.now() < pending.edit.heard_at + _LONGEST_EFFECT:
            pending.verbs.remove(verb)
            edit = pending.edit
        else:
            return
        text = f"{verb} targets of {name_in(binding.spec.target_group_arn)}"
        changed = _field("targets", sorted(map(str, targets)), is_added=verb == "register")
        self._enter(binding, edit, text, changed, shared=False)

    def repaired_node_rule(self, binding: Binding, change: str) -> None:
        verb, _, rule = change.partition(" ")
        self._enter(binding, None, change, _field("node rule", rule, is_added=verb == "authorize"), shared=True)

    def _enter(self, binding: Binding, edit: Edit | None, text: str, changed: Json, *, shared: bool) -> None:
        """With no edit, it is a repair of drift."""
        journal = self._journal
        if not journal.enabled:
            return
        owner = self._owner_of(binding) or binding
        owners = owned_by(owner.ref, binding.ref, Ref(Service.KIND, binding.service_key))
        page = Page(journal, binding.stack or str(binding.ref), lambda: [binding.spec.target_group_arn])
        entry = new_entry(journal.clock.now(), text, [changed], owners, shared=shared)
        cause = journal.cause_of(edit or Edit(owner, Why.DRIFT))
        page.log(cause, entry)
        page.add(binding, cause, entry)
        page.send()


def _choice(obj: Object | None) -> object:
    if isinstance(obj, Service):
        return obj.spec.selector, obj.spec.ports
    return (obj.spec, obj.deleting) if isinstance(obj, Binding) and obj.stack is None else None


def _field(name: str, value: object, *, is_added: bool) -> Json:
    return {"name": name, "old": None if is_added else value, "new": value if is_added else None}
