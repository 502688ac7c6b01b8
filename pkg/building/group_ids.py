"""The ids of a stack's target groups.

Upstream joins names with hyphens, so two backends can come to one id: Ingress `shop` with Service `api-web`, and
Ingress `shop-api` with Service `web`. Whoever has that id in AWS keeps it. The other gets one with a hash at its end.
"""

import hashlib

from msgspec.structs import replace

from pkg.k8s.bindings import BINDING
from pkg.k8s.meta import Ref
from pkg.k8s.names import shortened
from pkg.model.owner import Owner
from pkg.model.stack import Stack, TargetGroup
from pkg.runtime.view import View

_LONGEST_TAG_VALUE = 256


class GroupIds:
    """Ask for the oldest member's first: that one gets an id which nobody has yet."""

    def __init__(self, live: Stack, view: View) -> None:
        self._live_ids = {group.id for group in live.target_groups}
        ids = {group.arn: group.id for group in live.target_groups}
        self._services: dict[str, set[str]] = {}  # by id: the keys of the Services that fill its live groups
        for binding in view.find(BINDING, "stack", str(live.id), partial=True):
            group_id = ids.get(binding.spec.target_group_arn, "")
            # A binding that names a Service which cannot come to this id has been edited by hand.
            if f"-{binding.spec.service_ref.name}:" in group_id:
                self._services.setdefault(group_id, set()).add(binding.service_key)
        self._given: dict[str, tuple[str, ...]] = {}
        self._live_by_name = {group.name: group for group in live.target_groups}
        self._by_chosen_name: dict[str, TargetGroup] = {}

    def sharing_its_name(self, group: TargetGroup) -> TargetGroup:
        """Groups with one chosen name and the same settings are one group. It keeps its id when its first user goes."""
        if not (group.name_is_chosen and group.binding):
            return group
        service = f"{group.binding.namespace}/{group.binding.spec.service_ref.name}"
        shared_id = group.id
        live = self._live_by_name.get(group.name)
        if live and service in self._services.get(live.id, ()) and live.can_be(replace(group, id=live.id)):
            has_same_port = live.id.rpartition(":")[2] == group.id.rpartition(":")[2]
            shared_id = live.id if has_same_port else group.id
        if shared_id != group.id and group.id in self._live_ids:  # it has had one of its own, which serves
            return group
        first = self._by_chosen_name.setdefault(group.name, replace(group, id=shared_id))
        return replace(group, id=first.id) if replace(group, id=first.id, owner=first.owner) == first else group

    def assign(self, usual_id: str, owner: Owner, backend: Ref, variant: str = "") -> str:
        """`variant` tells apart groups of one owner and backend that cannot be one, as for two protocols."""
        usual_id = shortened(usual_id, _LONGEST_TAG_VALUE - 11) if len(usual_id) > _LONGEST_TAG_VALUE else usual_id
        user = str(owner), str(backend), variant
        digest = hashlib.sha256("\n".join(user).encode()).hexdigest()[:10]
        own_id = f"{usual_id[: _LONGEST_TAG_VALUE - 11]}@{digest}"
        if own_id in self._live_ids or backend.key not in self._services.get(usual_id, {backend.key}):
            return own_id
        return usual_id if self._given.setdefault(usual_id, user) == user else own_id
