"""The table of the operations that the sandbox answers."""

from collections.abc import Callable

from pkg.sandbox.services.state import Account, Json

Handler = Callable[[Account, Json], Json]

OPERATIONS: dict[tuple[str, str], Handler] = {}


def operation(service: str, name: str | None = None) -> Callable[[Handler], Handler]:
    """Registers a function under boto3's name for the operation, which by default is the function's own."""

    def register(handler: Handler) -> Handler:
        OPERATIONS[service, name or handler.__name__] = handler
        return handler

    return register
