"""What Global Accelerator never allows. The webhook refuses the first two kinds, as upstream's does."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence

from pkg.k8s.accelerators import GlobalAccelerator
from pkg.model.accelerator import AcceleratorListener
from pkg.model.problems import ConfigError

MOST_ENTRIES = 1000  # listeners, groups, overrides and endpoints together


def size_faults(obj: GlobalAccelerator) -> Iterator[ConfigError]:
    groups = [group for listener in obj.spec.listeners for group in listener.endpoint_groups]
    entries = len(obj.spec.listeners) + len(groups)
    entries += sum(len(group.endpoints) + len(group.port_overrides) for group in groups)
    if entries > MOST_ENTRIES:
        yield ConfigError(f"it has more than {MOST_ENTRIES} listeners, groups, overrides and endpoints", "Split it")


def overlapping_ports(obj: GlobalAccelerator) -> Iterator[ConfigError]:
    spans = sorted(
        (listener.protocol, span.from_port, span.to_port)
        for listener in obj.spec.listeners
        for span in listener.port_ranges
    )
    for (protocol, _, end), (next_protocol, start, _) in itertools.pairwise(spans):
        if protocol == next_protocol and start <= end:
            yield ConfigError(f"{protocol or 'the'} port {start} is in two ranges", "Keep it in one")


def repeated_endpoints(obj: GlobalAccelerator) -> Iterator[ConfigError]:
    for listener in obj.spec.listeners:
        for group in listener.endpoint_groups:
            counts = Counter(endpoint.describe(obj.namespace) for endpoint in group.endpoints)
            for name, count in counts.items():
                if count > 1:
                    yield ConfigError(f"the endpoint {name} is twice in one group", "Remove one")


def override_faults(listeners: Sequence[AcceleratorListener]) -> Iterator[ConfigError]:
    users: dict[int, AcceleratorListener] = {}
    for listener in listeners:
        for port in sorted(listener.endpoint_ports()):
            if any(other.listens_on(port) for other in listeners):
                yield ConfigError(f"the endpoint port {port} is also a listener's port", "Use another")
            elif users.setdefault(port, listener) is not listener:
                yield ConfigError(f"two listeners override ports with the endpoint port {port}", "Use another for one")
        for group in listener.groups:
            for override in group.overrides:
                if not listener.listens_on(override.listener_port):
                    wrong = f"the listener {listener.name} overrides port {override.listener_port}, which it lacks"
                    yield ConfigError(wrong, "Add the port, or remove the override")
            for side in ("listener_port", "endpoint_port"):
                if len({getattr(override, side) for override in group.overrides}) < len(group.overrides):
                    wrong = f"two overrides of the listener {listener.name} have the same {side.replace('_', ' ')}"
                    yield ConfigError(wrong, "Remove one")
