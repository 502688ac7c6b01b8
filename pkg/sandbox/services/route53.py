"""Route 53's zones and records are moto's. Its own changes accept a record twice, and its listing has no hook."""

from typing import Any

from pkg.sandbox.faults import AwsFault, require
from pkg.sandbox.services.operations import operation
from pkg.sandbox.services.state import EPOCH, Account, Json

_INVALID = "InvalidChangeBatch"


def _zones(account: Account) -> dict[str, Any]:
    from moto.route53.models import route53_backends  # few plans need it

    zones: dict[str, Any] = route53_backends[account.moto_id]["aws"].zones
    return zones


def _absolute(name: str) -> str:
    return name.lower().rstrip(".") + "."


def add_zone(account: Account, name: str, private: bool) -> str:
    from moto.route53.models import FakeZone

    name, zones = _absolute(name), _zones(account)
    known = (zone_id for zone_id, zone in zones.items() if (zone.name, zone.private_zone) == (name, private))
    zone_id = next(known, None) or f"Z{account.new_id('zone', name, 13).upper()}"
    zones.setdefault(zone_id, FakeZone(name, zone_id, private, zone_id))  # type: ignore[abstract]
    return zone_id


def cnames(account: Account, *, private: bool = False) -> dict[str, str]:
    """Of several zones that could hold a name, only the most specific counts."""
    zones = [zone for zone in _zones(account).values() if zone.private_zone == private]
    return {
        record.name: record.records[0]
        for zone in zones
        for record in zone.rrsets
        if record.type == "CNAME"
        if not any(len(other.name) > len(zone.name) and record.name.endswith(f".{other.name}") for other in zones)
    }


@operation("route53")
def list_hosted_zones(account: Account, params: Json) -> Json:
    zones = [
        {"Id": zone.id, "Name": zone.name, "CallerReference": zone.caller_reference}
        | {"Config": {"PrivateZone": zone.private_zone}}
        for zone in _zones(account).values()
    ]
    return {"HostedZones": zones}


@operation("route53")
def change_resource_record_sets(account: Account, params: Json) -> Json:
    zone = _zones(account).get(params["HostedZoneId"])
    if zone is None:
        raise AwsFault("NoSuchHostedZone", f"There is no zone {params['HostedZoneId']}", 404)
    steps = []
    for change in params["ChangeBatch"]["Changes"]:
        given, action = change["ResourceRecordSet"], change["Action"]
        record = given | {"Name": _absolute(given["Name"])}
        record["ResourceRecords"] = [value["Value"] for value in given.get("ResourceRecords", ())]
        name = record["Name"]
        old = next(
            (record_set for record_set in zone.rrsets if (record_set.name, record_set.type) == (name, record["Type"])),
            None,
        )
        require(f".{name}".endswith(f".{zone.name}"), f"{name} is outside the zone {zone.name}", _INVALID)
        require(action != "CREATE" or not old, f"Tried to create {name}, but it already exists", _INVALID)
        is_same = old and (old.ttl, old.records) == (record.get("TTL"), record["ResourceRecords"])
        require(action != "DELETE" or is_same, f"Tried to delete {name}, but it was not found as given", _INVALID)
        steps.append((zone.delete_rrset if action == "DELETE" else zone.upsert_rrset, record))
    for step, record in steps:
        step(record)
    return {"ChangeInfo": {"Id": f"/change/C{account.new_id('change')}", "Status": "PENDING", "SubmittedAt": EPOCH}}
