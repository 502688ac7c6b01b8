"""`make guarantees`: the state machines, with one seed after another, until they have made so many steps."""

import itertools
import sys

from tests.pkg.deploy import (
    test_guarantees,
    test_guarantees_of_guests,
    test_guarantees_of_services,
    test_guarantees_of_tenants,
)
from tests.pkg.deploy.machine import Machine

if __name__ == "__main__":
    most_steps, first_seed = map(int, sys.argv[1:])
    for number in itertools.count(first_seed):
        for module in (
            test_guarantees,
            test_guarantees_of_services,
            test_guarantees_of_tenants,
            test_guarantees_of_guests,
        ):
            module.test_the_guarantees_hold_after_every_write(number)
        print(f"seed {number}: {Machine.steps} steps so far", flush=True)
        if Machine.steps >= most_steps:
            break
