"""What each Ingress of a group has in AWS already. Its record tells, and without one we go by what AWS shows."""

from pkg.building.moves import addresses_of, shown_addresses
from pkg.building.records import Records
from pkg.ingress.classification import is_shared, joined_stacks
from pkg.k8s.ingress import Ingress
from pkg.model.owner import could_own


def is_established(ingress: Ingress, records: Records) -> bool:
    """Whether the Ingress has something in this stack already."""
    record = records.stored.get(ingress.ref)
    return bool(record.listeners) if record else may_have_deployed(ingress, records)


def may_have_deployed(ingress: Ingress, records: Records) -> bool:
    """Judges an Ingress that has no record. Its writer can add the finalizer, so that alone proves nothing."""
    live = records.live
    if live.id not in joined_stacks(ingress) or live.empty:
        return False
    if not records.stored:
        return True
    has_group = any(could_own(ingress.ref, group) for group in live.target_groups)
    shows_address = bool(shown_addresses(ingress) & addresses_of(live))
    return (has_group or shows_address) and records.has_unrecorded_parts


def serves_unrecorded(ingress: Ingress, records: Records) -> bool:
    return ingress.ref not in records.stored and may_have_deployed(ingress, records)


def deployed_certificates(ingress: Ingress, records: Records) -> list[str]:
    """Returns the certificates on the listeners that are, or may be, the Ingress's."""
    may_own_all = serves_unrecorded(ingress, records) or not is_shared(records.live.id)
    deployed = (
        arn
        for port, listener in records.live_listeners.items()
        for arn in listener.certificates
        if may_own_all or arn in records.on_port(ingress.ref, port).parts
    )
    return list(dict.fromkeys(deployed))


def is_arriving(ingress: Ingress, records: Records) -> bool:
    """Whether the Ingress is still in another stack too, and shows that one's address."""
    other_stacks = joined_stacks(ingress) - {records.live.id}
    other_addresses = shown_addresses(ingress) - addresses_of(records.live)
    return bool(other_stacks and other_addresses)
