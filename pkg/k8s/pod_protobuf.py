"""Reads a list of pods from protobuf, which costs the API server less to send than JSON.

The field numbers are those in the API's generated.proto files. The result equals what the JSON would give.
"""

from functools import lru_cache
from typing import Any

import msgspec
from google.protobuf import descriptor_pb2, descriptor_pool, message, message_factory

from pkg.k8s import pod_wire as wire
from pkg.k8s.api import PROTOBUF_MAGIC
from pkg.k8s.meta import Condition, Page, timestamp

# By message: each field's number and type. Brackets mark one that repeats.
_MESSAGES: dict[str, dict[str, tuple[int, str]]] = {
    "Envelope": {"list": (2, "List")},
    "List": {"metadata": (1, "ListMeta"), "items": (2, "[Pod]")},
    "ListMeta": {"version": (2, "string"), "token": (3, "string")},
    "Pod": {"metadata": (1, "Meta"), "spec": (2, "Spec"), "status": (3, "Status")},
    "Meta": {
        "name": (1, "string"),
        "namespace": (3, "string"),
        "uid": (5, "string"),
        "version": (6, "string"),
        "created": (8, "Time"),
        "deleted": (9, "Time"),
        "labels": (11, "[Pair]"),
        "annotations": (12, "[Pair]"),
    },
    "Spec": {
        "containers": (2, "[Container]"),
        "node": (10, "string"),
        "init": (20, "[Container]"),
        "gates": (28, "[Pair]"),
    },
    "Container": {"ports": (6, "[Port]"), "env": (7, "[Pair]"), "restart_policy": (24, "string")},
    "Port": {"name": (1, "string"), "number": (3, "int32")},
    "Status": {"conditions": (2, "[Condition]"), "ip": (6, "string")},
    "Condition": {
        "type": (1, "string"),
        "status": (2, "string"),
        "changed": (4, "Time"),
        "reason": (5, "string"),
        "message": (6, "string"),
        "generation": (7, "int64"),
    },
    "Pair": {"key": (1, "string"), "value": (2, "string")},
    "Time": {"seconds": (1, "int64")},
}


def _envelope_type() -> Any:
    field_type = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="pods.proto", syntax="proto3")  # proto3 checks that text is UTF-8
    for name, fields in _MESSAGES.items():
        declared = file.message_type.add(name=name)
        for field_name, (number, written) in fields.items():
            label = field_type.LABEL_REPEATED if written.startswith("[") else field_type.LABEL_OPTIONAL
            field = declared.field.add(name=field_name, number=number, label=label)
            if (type_name := written.strip("[]")) in _MESSAGES:
                field.type, field.type_name = field_type.TYPE_MESSAGE, f".{type_name}"
            else:
                field.type = field_type.Type.Value(f"TYPE_{type_name.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Envelope"))


_ENVELOPE = _envelope_type()
_LAST_SECOND = 253402300799  # of the year 9999


def read_page(data: bytes) -> Page:
    """Raises ValueError for a page that is damaged, or has text that is not UTF-8. The JSON of such a page is sound."""
    try:
        listed = _ENVELOPE.FromString(memoryview(data)[len(PROTOBUF_MAGIC) :]).list
    except message.DecodeError as error:
        raise ValueError(f"a list of pods cannot be read: {error}") from error
    return Page(map(_pod, listed.items), listed.metadata.version, listed.metadata.token)


@lru_cache(maxsize=4096)
def _time(seconds: int) -> str | None:
    if not seconds:
        return None
    return timestamp(min(max(seconds, 0), _LAST_SECOND))  # a pod's writer can set a time outside the calendar


def _pod(pod: Any) -> wire.WirePod:
    meta, spec, status = _meta(pod.metadata), pod.spec, pod.status
    quic = meta.annotations.quic is not None
    gates = tuple([wire.Gate(gate.key) for gate in spec.gates])
    conditions = [
        Condition(c.type, c.status, c.reason, c.message, c.generation, _time(c.changed.seconds))
        for c in status.conditions
        if gates or c.type == wire.CONTAINERS_READY
    ]
    containers = tuple([_container(found, quic) for found in spec.containers])
    init_containers = tuple([_container(found, quic) for found in spec.init])
    return wire.WirePod(
        meta, wire.Spec(spec.node, containers, init_containers, gates), wire.Status(status.ip, tuple(conditions))
    )


def _meta(meta: Any) -> wire.PodMeta:
    annotations = {pair.key: pair for pair in meta.annotations}
    interface, quic = annotations.get(wire.OWN_INTERFACE), annotations.get(wire.QUIC_CONTAINERS)
    return wire.PodMeta(
        name=meta.name,
        namespace=meta.namespace,
        uid=meta.uid,
        resource_version=meta.version,
        creation_timestamp=_time(meta.created.seconds),
        deletion_timestamp=_time(meta.deleted.seconds),
        labels={pair.key: pair.value for pair in meta.labels},
        annotations=wire.Annotations(interface and interface.value, quic and quic.value),
    )


def _container(container: Any, quic: bool) -> wire.Container:
    ports = tuple([wire.ContainerPort(port.number, port.name) for port in container.ports])
    if not quic:
        return wire.Container(ports, container.restart_policy)
    variables = msgspec.json.encode([wire.Variable(pair.key, pair.value) for pair in container.env])
    return wire.Container(ports, container.restart_policy, msgspec.Raw(variables))
