"""What a failed AWS call raises, and what each kind of failure calls for."""

from pkg.aws.operations import iam_action

THROTTLING = frozenset({"Throttling", "ThrottlingException", "ThrottledException", "RequestLimitExceeded"})
_DENIED = frozenset({"AccessDenied", "AccessDeniedException", "UnauthorizedOperation"})
_REFUSED = (
    "ValidationError",
    "InvalidConfigurationRequest",
    "InvalidLoadBalancerAction",
    "InvalidParameter",
    "IncompatibleProtocols",
    "UnsupportedProtocol",
    "CertificateNotFound",
    "SSLPolicyNotFound",
    "ALPNPolicyNotFound",
    "TrustStoreNot",
    "TargetGroupAssociationLimit",
    "InvalidTarget",
    "TooMany",
    "InvalidSubnet",
    "SubnetNotFound",
    "InvalidScheme",
    "AllocationIdNotFound",
    "AvailabilityZoneNotSupported",
    "CapacityUnitsLimitExceeded",
    "RulesPerSecurityGroupLimitExceeded",
    "InvalidPrefixListI",
    "WAFNonexistentItemException",
    "WAFInvalidParameterException",
)


class AwsError(Exception):
    def __init__(self, service: str, operation: str, code: str, message: str) -> None:
        self.service, self.operation, self.code, self.message = service, operation, code, message
        if self.denied:
            action = iam_action(service, operation)
            super().__init__(f"AWS denied {action} ({message}). Allow {action} in the controller's IAM policy")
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
        return "NotFound" in self.code

    @property
    def refused(self) -> bool:
        """AWS objects to what was asked, so asking again will not help."""
        return self.code.startswith(_REFUSED) and self.code != "TooManyRequestsException"

    @property
    def over_quota(self) -> bool:
        return not self.throttled and (self.code.startswith("TooMany") or "LimitExceeded" in self.code)

    @property
    def passing(self) -> bool:
        """Likely to go away by itself."""
        return not (self.denied or self.refused or self.not_found)

    @property
    def in_use(self) -> bool:
        return self.code in ("ResourceInUse", "DependencyViolation")
