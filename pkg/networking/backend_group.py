"""The shared backend security group: on every load balancer, so that one node rule admits them all."""

import hashlib
import re
import threading
from collections.abc import Callable

from msgspec.structs import replace

from pkg.aws import lookups
from pkg.aws.client import Aws, tag_list
from pkg.aws.errors import AwsError
from pkg.aws.inventory import Inventory
from pkg.aws.recent import LONGEST_LAG, RecentWrites, overlaid
from pkg.k8s.bindings import BINDING
from pkg.model.settings import Settings
from pkg.model.stack import BACKEND_GROUP_TAGS, CLUSTER_TAG, LoadBalancer, SecurityGroup, StackId
from pkg.runtime.cache import Caches
from pkg.runtime.clock import Clock
from pkg.runtime.log import Log
from pkg.runtime.priority import Priority, RequeueAfter, at_least

log = Log("backend-group")
_IN_USE_PATIENCE = 120.0
_DESCRIPTION = "[k8s] Shared Backend SecurityGroup for LoadBalancer"


def backend_group_name(cluster: str) -> str:
    return (
        f"k8s-traffic-{re.sub('[^A-Za-z0-9]', '', cluster)[:232]}-{hashlib.sha256(cluster.encode()).hexdigest()[:10]}"
    )


class BackendGroup:
    def __init__(
        self,
        aws: Aws,
        inventory: Inventory,
        caches: Caches,
        settings: Settings,
        clock: Clock,
        initial_sync_done: Callable[[], bool],
    ) -> None:
        """`initial_sync_done` says whether every stack has had its first pass, and so the chance to claim the group."""
        self._aws = aws
        self._inventory = inventory
        self._caches = caches
        self._settings = settings
        self._initial_sync_done = initial_sync_done
        self._identity = {CLUSTER_TAG: settings.cluster_name} | BACKEND_GROUP_TAGS
        self._lock = threading.RLock()
        self._clock = clock
        self._in_use_since: float | None = None
        self._claims: set[StackId] = set()
        self._group: SecurityGroup | None = None
        self._read = False
        self._read_at = 0.0
        self._attempted_at: float | None = None  # of the last creation that failed, and may have happened all the same
        self._started_at = clock.monotonic()
        self._recent: RecentWrites[str, SecurityGroup] = RecentWrites(clock)

    def forget(self) -> None:
        with self._lock:
            self._read = False

    def _find(self) -> SecurityGroup | None:
        with self._lock, at_least(Priority.EDIT):
            if not self._read:
                self._read_at = self._clock.monotonic()
                wanted = {f"tag:{key}": (value,) for key, value in self._identity.items()}
                tagged = lookups.security_groups(self._aws, self._settings.aws_vpc_id, {**wanted})
                groups = overlaid({group.arn: group for group in tagged}, self._recent.current())
                self._group = next(iter(groups.values()), None)
                self._read = True
            return self._group

    def id(self) -> str | None:
        """Returns the group's id, or None if it does not exist yet."""
        if self._settings.backend_security_group:
            return self._settings.backend_security_group
        group = self._find()
        return group.arn if group else None

    def claim(self, stack: StackId) -> str | None:
        """Keep the group from being deleted, and return its id if it exists."""
        with self._lock:
            self._claims.add(stack)
            self._in_use_since = None
            return self.id()

    def unclaim(self, stack: StackId) -> bool:
        """Returns whether the stack had claimed it."""
        with self._lock:
            claimed = stack in self._claims
            self._claims.discard(stack)
            return claimed

    def create(self) -> str:
        with self._lock, at_least(Priority.EDIT):
            if group_id := self.id():
                return group_id
            name, tags = backend_group_name(self._settings.cluster_name), self._settings.default_tags | self._identity
            self._read = False  # should the answer be lost, the group is looked for again
            self._attempted_at = self._clock.monotonic()
            created = self._aws.ec2(
                "CreateSecurityGroup",
                GroupName=name,
                Description=_DESCRIPTION,
                VpcId=self._settings.aws_vpc_id,
                TagSpecifications=[{"ResourceType": "security-group", "Tags": tag_list(tags)}],
            )
            self._group = SecurityGroup("", name, _DESCRIPTION, {}, tags, created["GroupId"])
            self._read = True
            self._recent.note(self._group.arn, self._group)
            self._attempted_at = None
            return self._group.arn

    def retag(self) -> None:
        """Follow a change of --default-tags."""
        with self._lock:
            group = None if self._settings.backend_security_group else self._find()
            if group is None:
                return
            wanted = self._settings.default_tags | self._identity
            kept = self._settings.external_managed_tags
            stray = [key for key in group.tags if key not in wanted and key not in kept and not key.startswith("aws:")]
            if changed := dict(wanted.items() - group.tags.items()):
                self._aws.ec2("CreateTags", Resources=[group.arn], Tags=tag_list(changed))
            if stray:
                self._aws.ec2("DeleteTags", Resources=[group.arn], Tags=[{"Key": key} for key in stray])
            if changed or stray:
                self._group = replace(group, tags={k: v for k, v in (group.tags | wanted).items() if k not in stray})
                self._recent.note(group.arn, self._group)
                log.info("retag the shared backend security group", id=group.arn)

    def _may_come_free(self) -> bool:
        """Returns whether to go on waiting for the group to be free.

        A deleted load balancer's network interfaces linger for a while.
        """
        self._in_use_since = self._in_use_since or self._clock.monotonic()
        return self._clock.monotonic() - self._in_use_since < _IN_USE_PATIENCE

    def _find_for_certain(self) -> SecurityGroup | None:
        """Finds the group, and takes no lagging read for its absence.

        A read may have lagged a creation whose answer we never had: our own, or the last leader's.
        """
        settled_at = (self._attempted_at or self._started_at) + LONGEST_LAG
        if self._group is None and self._read_at < settled_at:
            self._read = False
        group = self._find()
        if group is None and self._attempted_at and self._read_at < settled_at:
            raise RequeueAfter(1, "waiting to see whether the shared backend security group was created")
        return group

    def release(self) -> None:
        """Delete the group if nothing uses it. Raises RequeueAfter while that cannot be known or done yet."""
        with self._lock:
            if self._claims or self._settings.backend_security_group or (group := self._find_for_certain()) is None:
                return
            balancers = (balancer for live in self._inventory.stacks() for balancer in live.of(LoadBalancer))
            if any(group.arn in balancer.security_groups for balancer in balancers):
                return
            if self._caches[BINDING].find("peer", group.arn):
                return  # whoever deletes the last binding comes here again
            if not (self._caches.synced and self._initial_sync_done()):
                raise RequeueAfter(0.5, "waiting to see whether anything needs the shared backend security group")
            self._read = False
            try:
                self._aws.ec2("DeleteSecurityGroup", GroupId=group.arn)
            except AwsError as error:
                if error.in_use and self._may_come_free():
                    raise RequeueAfter(2, "the shared backend security group is still in use") from error
                if error.in_use:  # something that is not ours has it, and no finalizer must wait for that
                    log.warning("the shared backend security group is left in place", id=group.arn, error=error)
                    return
                if not error.not_found:
                    raise
            self._group = None
            self._read = True
            self._recent.note(group.arn, None)
            log.info("delete the shared backend security group", id=group.arn)
