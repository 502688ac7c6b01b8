"""A role: the hook that refuses the calls of some credentials unless their policies allow them."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from pkg.sandbox.account import Call, Sandbox
from pkg.sandbox.faults import AwsFault
from pkg.sandbox.iam.permissions import needed_for
from pkg.sandbox.iam.policy import Permission, Policies

_CODES = {"ec2": "UnauthorizedOperation", "elbv2": "AccessDenied", "route53": "AccessDenied", "sts": "AccessDenied"}


class Role:
    """From its creation on, it judges every call that is signed with one of the keys. Other callers may do anything."""

    def __init__(self, sandbox: Sandbox, access_keys: Collection[str], documents: Iterable[Mapping[str, Any]]) -> None:
        self._sandbox = sandbox
        self._access_keys = access_keys
        self.policies = Policies(documents)  # may be replaced between two calls
        self.allowed: set[str] = set()  # the actions that calls have needed, and had
        self.denied: list[Permission] = []
        sandbox.before_call.insert(0, self._authorize)

    def _authorize(self, call: Call) -> None:
        if call.access_key not in self._access_keys or call.operation == "GetCallerIdentity":
            return
        with self._sandbox.account(call.account_id).locked() as account:
            permissions = list(needed_for(account, call.service, call.operation, call.params))
        for permission in permissions:
            if not self.policies.allow(permission):
                self.denied.append(permission)
                message = f"The role is not authorized to perform: {permission.action} on {permission.resource}"
                raise AwsFault(_CODES.get(call.service, "AccessDeniedException"), message)
            self.allowed.add(permission.action)
