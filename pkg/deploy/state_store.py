"""The state ConfigMaps: one for each stack that has something to remember. See docs/reference/state.md."""

import hashlib
import re

import msgspec
from msgspec.structs import replace

from pkg.k8s.api import ApiError
from pkg.k8s.bindings import STACK_ANNOTATION
from pkg.k8s.core import CONFIG_MAP
from pkg.k8s.names import ObjectName
from pkg.model.stack import StackId
from pkg.model.state import EMPTY_STATE, State, decode_state, encode_state
from pkg.runtime.log import Log
from pkg.runtime.writer import Writer

log = Log("state")
DATA_KEY = "state.json"
SHARED_STATE = StackId("lbc", "shared")  # of no one stack
_MOST_BYTES = 900_000  # the API server takes 1 MiB


def config_map_name(cluster: str, stack_id: StackId) -> str:
    label = re.sub("[^a-z0-9]+", "-", stack_id.name)[:40].strip("-")
    return f"lbc-state-{label}-{hashlib.sha256(f'{cluster}:{stack_id}'.encode()).hexdigest()[:10]}"


def _within_size(state: State) -> State:
    """Drops the largest records until the state fits. A member with none is only treated with more caution."""
    size = len(encode_state(state).encode())
    if size <= _MOST_BYTES:
        return state
    sizes = {owner: len(msgspec.json.encode(record)) for owner, record in state.members.items()}
    members = dict(state.members)
    for owner in sorted(sizes, key=sizes.__getitem__, reverse=True):
        if size > _MOST_BYTES:
            size -= sizes[owner]
            del members[owner]
    return replace(state, members=members)


class StateStore:
    """Reads and writes the states. Only the leader writes them, so each is read once in a leadership."""

    def __init__(self, writer: Writer, namespace: str, cluster: str) -> None:
        self._writer = writer
        self._namespace = namespace
        self._cluster = cluster
        self._known: dict[StackId, State] = {}
        self._unreadable: set[StackId] = set()

    def _key(self, stack_id: StackId) -> ObjectName:
        return ObjectName(self._namespace, config_map_name(self._cluster, stack_id))

    def get(self, stack_id: StackId) -> State:
        if stack_id not in self._known:
            self._known[stack_id] = self._read(stack_id)
        return self._known[stack_id]

    def exists(self, stack_id: StackId) -> bool:
        return self.get(stack_id) != EMPTY_STATE or stack_id in self._unreadable

    def _read(self, stack_id: StackId) -> State:
        config_map = self._writer.get(CONFIG_MAP, self._key(stack_id))
        if config_map is None:
            return EMPTY_STATE
        try:
            state = decode_state(config_map.data.get(DATA_KEY, ""))
        except (msgspec.DecodeError, ValueError) as error:
            log.warning("cannot read a state ConfigMap, and go on as if it were lost", name=config_map.key, error=error)
            self._unreadable.add(stack_id)
            return EMPTY_STATE
        return state

    def put(self, stack_id: StackId, state: State) -> None:
        if state == self.get(stack_id):
            return
        del self._known[stack_id]  # if the answer is lost, it is read again
        try:
            self._write(stack_id, _within_size(state))
        except ApiError as error:
            if error.transient:
                raise
            # A quota or a policy engine must not stop the stack. This leader remembers, and the audit tries again.
            log.warning("cannot store the state of a stack", stack=stack_id, error=error)
        self._known[stack_id] = state

    def _write(self, stack_id: StackId, state: State) -> None:
        if state == EMPTY_STATE:
            self._writer.delete(CONFIG_MAP, self._key(stack_id))
            return
        metadata = {
            "namespace": self._namespace,
            "name": config_map_name(self._cluster, stack_id),
            "labels": {"app.kubernetes.io/managed-by": "lbc"},
            "annotations": {STACK_ANNOTATION: str(stack_id)},
        }
        self._writer.put(CONFIG_MAP, {"metadata": metadata, "data": {DATA_KEY: encode_state(state)}})

    def restore(self, stack_id: StackId) -> None:
        """Writes the state again if somebody has deleted or changed it."""
        if (known := self._known.pop(stack_id, EMPTY_STATE)) != EMPTY_STATE:
            try:
                self.put(stack_id, known)
            finally:
                self._known[stack_id] = known

    def forget(self, stack_id: StackId) -> None:
        self._known.pop(stack_id, None)
        self._unreadable.discard(stack_id)
