"""Tags and attributes, which most kinds of resource have."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from pkg.aws.client import batches, tag_list
from pkg.deploy.change import Change, Description, FieldChange, Milestone, Stage, Verb
from pkg.deploy.execute.session import ApplySession
from pkg.k8s.meta import Json
from pkg.model.owner import Owners

_MOST_TAGS = 50
_MOST_ATTRIBUTES = 20  # in one call

WriteAttributes = Callable[[ApplySession, str, list[Json] | None], object]


def tag_changes(
    kind: Description, live: Any, wanted: Any, name: str, owners: Owners, *, routine: bool = False
) -> list[Change]:
    if live.tags == wanted.tags:
        return []
    fields = (FieldChange("tags", live.tags, wanted.tags),)
    apply = partial(_retag, live.arn, wanted.tags)
    return [
        Change(kind, Verb.UPDATE, wanted, name, apply, fields=fields, owners=owners, optional=True, routine=routine)
    ]


def _retag(arn: str, tags: dict[str, str], session: ApplySession) -> None:
    old: dict[str, str] = session.live.get(arn).tags
    added = tag_list(dict(tags.items() - old.items()))
    removed = sorted(old.keys() - tags.keys())
    of_ec2 = not arn.startswith("arn:")

    def add() -> None:
        if added and of_ec2:
            session.call("ec2", "CreateTags", Resources=[arn], Tags=added)
        elif added:
            session.elb("AddTags", ResourceArns=[arn], Tags=added)

    def remove() -> None:
        if removed and of_ec2:
            session.call("ec2", "DeleteTags", Resources=[arn], Tags=[{"Key": key} for key in removed])
        elif removed:
            session.elb("RemoveTags", ResourceArns=[arn], TagKeys=removed)

    if len(old | tags) <= _MOST_TAGS:
        add()
        remove()
    else:  # there is no room for old and new side by side
        remove()
        add()
    session.live.update(arn, tags=tags)


def attribute_change(
    kind: Description,
    live: Any,
    wanted: Any,
    name: str,
    write: WriteAttributes,
    attributes: dict[str, str],
    *,
    owners: Owners,
    fault: Exception | None,
    optional: bool = False,
    provides: Sequence[Milestone] = (),
    follows: Sequence[Milestone] = (),
    risk: str = "",
) -> list[Change]:
    """Returns the change that sets the attributes that differ, if any. `live` is None for a new resource."""
    old = (live.attributes or {}) if live else {}
    new = {key: value for key, value in attributes.items() if old.get(key) != value}
    if not new:
        return []
    fields = (FieldChange("attributes", {key: old.get(key) for key in new}, new),)
    apply = partial(_set_attributes, wanted.arn, new, write)
    return [
        Change(
            kind,
            Verb.UPDATE,
            wanted,
            name,
            apply,
            fields=fields,
            follows=[(Stage.EXISTS, wanted.arn), *follows],
            hidden=not live,
            owners=owners,
            fault=fault,
            optional=optional,
            provides=provides,
            risk=risk,
        )
    ]


def _set_attributes(reference: str, attributes: dict[str, str], write: WriteAttributes, session: ApplySession) -> None:
    arn = session.arn(reference)
    known = session.live.get(arn).attributes or {}
    # Sorted, so that the attributes of one feature, which AWS checks together, are seldom split.
    for batch in batches(sorted(attributes.items() - known.items()), _MOST_ATTRIBUTES):
        write(session, arn, tag_list(dict(batch)))
        known = known | dict(batch)
        session.live.update(arn, attributes=known)
