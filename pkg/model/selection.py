"""What a binding selects, as the endpoint resolver tells it to the deployer."""

from collections.abc import Mapping
from typing import NamedTuple

from pkg.k8s.core import Service
from pkg.k8s.pods import Pod
from pkg.model.stack import Target


class Selection(NamedTuple):
    service: Service | None
    targets: Mapping[Target, Pod | None]  # an instance target has no pod
    may_be_more: bool  # the caches cannot yet tell of some pod or node whether it is a target


NO_SELECTION = Selection(None, {}, may_be_more=False)
