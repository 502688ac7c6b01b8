"""For a target group that several clusters fill: which targets are this binding's.

The record is a ConfigMap with upstream's name and format: `address:port` or `address:port:serverId`, joined by commas.
"""

from collections.abc import Collection, Mapping

from pkg.annotations.syntax import whole_number
from pkg.k8s.bindings import Binding
from pkg.k8s.core import CONFIG_MAP
from pkg.k8s.names import LONGEST_NAME, ObjectName, shortened
from pkg.model.stack import Target
from pkg.model.targets import Placement, Targets
from pkg.runtime.writer import Writer


class Ledger:
    def __init__(self, writer: Writer, binding: Binding) -> None:
        """Read a binding's ledger from the API server."""
        self._writer = writer
        name = f"aws-lbc-targets-{binding.name}"
        if len(name) > LONGEST_NAME:  # a cut just after a dot would leave a name that is not valid
            name = shortened(name, LONGEST_NAME).replace(".-", "--")
        self._name = ObjectName(binding.namespace, name)
        config_map = writer.get(CONFIG_MAP, self._name)
        self._exists = config_map is not None
        self.targets = _decode(config_map.data.get("targets", "")) if config_map else {}

    def add(self, targets: Collection[Target], server_ids: Mapping[Target, str]) -> None:
        self._write(self.targets | {target: Placement(quic_server_id=server_ids.get(target)) for target in targets})

    def keep_only(self, targets: Collection[Target]) -> None:
        self._write({target: placement for target, placement in self.targets.items() if target in targets})

    def delete(self) -> None:
        if self._exists:
            self._writer.delete(CONFIG_MAP, self._name)
            self._exists = False
            self.targets = {}

    def _write(self, targets: Targets) -> None:
        text = _encode(targets)
        if self._exists and text == _encode(self.targets):
            return
        metadata = {"namespace": self._name.namespace, "name": self._name.name}
        self._writer.put(CONFIG_MAP, {"metadata": metadata, "data": {"targets": text}})
        self._exists = True
        self.targets = targets


def _encode(targets: Targets) -> str:
    entries = [
        f"{target}:{placement.quic_server_id}" if placement.quic_server_id else str(target)
        for target, placement in targets.items()
    ]
    return ",".join(sorted(entries))


def _decode(text: str) -> Targets:
    targets = {}
    for entry in text.split(","):
        # An IPv6 address has colons too, so the server id is found by its "0x".
        address_and_port, has_server_id, digits = entry.strip().partition(":0x")
        address, _, port = address_and_port.rpartition(":")
        if number := whole_number(port):
            targets[Target(address, number)] = Placement(quic_server_id=f"0x{digits}" if has_server_id else None)
    return targets
