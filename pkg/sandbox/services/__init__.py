"""The operations that replace moto's own, which accept and answer too much that AWS would not.

Each is a function from an account and parameters to a reply. It checks everything before it changes anything,
and finds what it needs through an index, so that its cost does not grow with the account.
Importing a module registers its operations.
"""

import copy

from botocore import xform_name
from botocore.model import OperationModel

from pkg.sandbox import constraints
from pkg.sandbox.faults import AwsFault
from pkg.sandbox.services import accelerator, acm, ec2, elbv2, route53, shield, sts, tagging, waf  # noqa: F401
from pkg.sandbox.services.operations import OPERATIONS
from pkg.sandbox.services.state import Account, Json


def perform(account: Account, service: str, model: OperationModel, params: Json) -> Json:
    handler = OPERATIONS.get((service, xform_name(model.name)))
    if handler is None:
        raise AwsFault("InvalidAction", f"The sandbox does not model {service} {model.name}")
    constraints.check(service, model.input_shape, params)
    # What an operation keeps must not be shared with its caller, or with the log.
    kept = params if model.name.startswith("Describe") else copy.deepcopy(params)
    return handler(account, kept)
