"""For a target group that several clusters fill: which targets are this binding's. The ConfigMap is upstream's."""

from pkg.annotations.syntax import whole_number
from pkg.backend.planner import Targets
from pkg.k8s.bindings import Binding
from pkg.k8s.core import CONFIG_MAP
from pkg.k8s.names import LONGEST_NAME, ObjectName, shortened
from pkg.model.stack import Target
from pkg.model.targets import Placement
from pkg.runtime.writer import Writer


class Ledger:
    def __init__(self, writer: Writer, binding: Binding) -> None:
        self._writer = writer
        name = f"aws-lbc-targets-{binding.name}"
        if len(name) > LONGEST_NAME:  # a cut just after a dot would leave a name that is not valid
            name = shortened(name, LONGEST_NAME).replace(".-", "--")
        self._name = ObjectName(binding.namespace, name)
        found = writer.get(CONFIG_MAP, self._name)
        self._stored = found is not None
        self.targets = _decode(found.data.get("targets", "")) if found else {}

    def write(self, targets: Targets) -> None:
        text = _encode(targets)
        if not self._stored or text != _encode(self.targets):
            body = {"metadata": {"namespace": self._name.namespace, "name": self._name.name}, "data": {"targets": text}}
            self._writer.put(CONFIG_MAP, body)
            self._stored, self.targets = True, dict(targets)

    def delete(self) -> None:
        if self._stored:
            self._writer.delete(CONFIG_MAP, self._name)
            self._stored, self.targets = False, {}


def _encode(targets: Targets) -> str:
    return ",".join(sorted(":".join(filter(None, [str(t), p.quic_server_id])) for t, p in targets.items()))


def _decode(text: str) -> Targets:
    targets = {}
    for entry in text.split(","):
        entry, marker, server_id = entry.strip().partition(":0x")
        address, _, port = entry.rpartition(":")
        if number := whole_number(port):
            targets[Target(address, number)] = Placement(None, f"0x{server_id}" if marker else None)
    return targets
