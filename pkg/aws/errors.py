"""What a failed AWS call raises, and what each kind of failure calls for."""

import re

from pkg.aws.operations import iam_action

THROTTLING = frozenset({"Throttling", "ThrottlingException", "ThrottledException", "RequestLimitExceeded"})
_DENIED = frozenset({"AccessDenied", "AccessDeniedException", "UnauthorizedOperation"})
# What is denied may be an action that the call implies, such as the tagging of what it creates.
_DENIED_ACTION = re.compile(r"not authorized to perform:? ([a-z0-9-]+:\w+)")
_IN_USE = frozenset({"ResourceInUse", "ResourceInUseException", "DependencyViolation"})
# Any code that is not here is taken for a refusal, because no list of those can be complete.
_TRANSIENT = THROTTLING | {
    "TooManyRequestsException",
    "RequestExpired",
    "RequestTimeout",
    "PriorRequestNotComplete",
    "CapacityReservationPending",
    "WAFUnavailableEntityException",
    "TrustStoreNotReady",
    "ConflictException",
    "RequestInProgressException",
    "ExpiredToken",
    "ExpiredTokenException",
    # Something still uses it, or our view of AWS is behind.
    *_IN_USE,
    "AcceleratorNotDisabledException",
    "AssociatedListenerFoundException",
    "TransactionInProgressException",
    "PriorityInUse",
    "DuplicateListener",
    "LoadBalancerNotFound",
    "ListenerNotFound",
    "RuleNotFound",
    "InvalidGroup.Duplicate",
    "InvalidPermission.Duplicate",
    "InvalidPermission.NotFound",
}
_SERVER_FAULTS = frozenset(
    {"InternalFailure", "InternalError", "InternalServiceErrorException", "ServiceUnavailable", "Unavailable"}
)


class AwsError(Exception):
    def __init__(self, service: str, operation: str, code: str, message: str, *, answered: bool = True) -> None:
        """Without an answer, or with a fault of the server's, a write may have had its effect all the same."""
        self.service = service
        self.operation = operation
        self.code = code
        self.message = message
        self.outcome_unknown = not answered or code in _SERVER_FAULTS
        if self.denied:
            named = _DENIED_ACTION.search(message)
            action = named[1] if named else iam_action(service, operation)
            super().__init__(f"AWS denied {action} ({code}: {message}). Allow {action} in the controller's IAM policy")
        else:
            super().__init__(f"{operation} failed with {code}: {message}")

    @property
    def denied(self) -> bool:
        return self.code in _DENIED

    @property
    def throttled(self) -> bool:
        return self.code in THROTTLING

    @property
    def not_found(self) -> bool:
        """AWS says that the resource does not exist. botocore has errors of its own with such names."""
        return "NotFound" in self.code and not self.outcome_unknown

    @property
    def refused(self) -> bool:
        """AWS objects to what was asked, so asking again will not help."""
        return not self.transient and not self.denied

    @property
    def over_quota(self) -> bool:
        return not self.transient and (self.code.startswith("TooMany") or "LimitExceeded" in self.code)

    @property
    def transient(self) -> bool:
        """Likely to go away by itself."""
        return self.outcome_unknown or self.code in _TRANSIENT

    @property
    def in_use(self) -> bool:
        return self.code in _IN_USE
