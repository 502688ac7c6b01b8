"""The policies that we ship, as roles in a sandbox."""

import json
from pathlib import Path

from pkg.sandbox.iam.policy import Policies
from pkg.sandbox.iam.role import Role

_FOLDER = Path(__file__).parents[2] / "config" / "iam"


def documents(*policies):
    """Each is the name of a file in config/iam, such as `standard`, or a policy document."""
    return [
        json.loads((_FOLDER / f"{policy}.json").read_text()) if isinstance(policy, str) else policy
        for policy in policies
    ]


class ShippedRole(Role):
    def __init__(self, sandbox, access_keys, policies):
        super().__init__(sandbox, access_keys, documents(*policies))

    def use(self, *policies):
        """Replaces its policies, and forgets what has been denied."""
        self.policies = Policies(documents(*policies))
        self.denied.clear()

    def denied_actions(self):
        return {permission.action for permission in self.denied}
