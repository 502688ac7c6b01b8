"""Where an accelerator sends requests: all that the stacks behind it need to know of it."""

from pkg.model.routing import Value


class Reach(Value, frozen=True):
    endpoints: frozenset[str] = frozenset()
    ports: tuple[range, ...] = ()
    is_deploying: bool = False  # AWS may still route as before its last change

    def has(self, port: int) -> bool:
        return any(port in span for span in self.ports)
