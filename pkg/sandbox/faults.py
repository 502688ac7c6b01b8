"""The error with which the sandbox, or a test's hook, refuses an AWS call."""

_STATUS = {
    "InternalError": 500,
    "InternalFailure": 500,
    "RequestLimitExceeded": 503,
    "ServiceUnavailable": 503,
    "Unavailable": 503,
    "AccessDenied": 403,
    "UnauthorizedOperation": 403,
}


class AwsFault(Exception):
    """Reaches the client as an AWS error with this code. The HTTP status follows from the code unless given."""

    def __init__(self, code: str, message: str = "", status: int | None = None) -> None:
        super().__init__(f"{code}: {message}")
        self.code = code
        self.message = message
        self.status = status or _STATUS.get(code, 400)


def require(condition: object, message: str, code: str = "ValidationError") -> None:
    if not condition:
        raise AwsFault(code, message)
