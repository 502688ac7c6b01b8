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
_LONGEST_STEM = _LONGEST_TAG_VALUE - 11  # leaves room for `@` and the hash


class GroupIds:
    """Gives out the ids. Ask for the oldest member's first: that one gets an id which nobody has yet."""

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
        """Returns the group under the id of an earlier one that has the same chosen name and settings.

        Such a shared group keeps its id when its first user goes.
        """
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
        """Returns the usual id if it is this user's to have, and else one with a hash.

        `variant` tells apart target groups of one owner and backend, as for two protocols.
        """
        if len(usual_id) > _LONGEST_TAG_VALUE:
            usual_id = shortened(usual_id, _LONGEST_STEM)
        user = str(owner), str(backend), variant
        digest = hashlib.sha256("\n".join(user).encode()).hexdigest()[:10]
        own_id = f"{usual_id[:_LONGEST_STEM]}@{digest}"
        serves_another_backend = backend.key not in self._services.get(usual_id, {backend.key})
        if own_id in self._live_ids or serves_another_backend:
            return own_id
        first_user = self._given.setdefault(usual_id, user)
        return usual_id if first_user == user else own_id
