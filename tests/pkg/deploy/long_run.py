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
from tests.pkg.deploy.path import test_guarantees as paths
from tests.pkg.deploy.path import test_sequences

if __name__ == "__main__":
    most_steps, first_seed = map(int, sys.argv[1:])
    for sequence in test_sequences.CROSSINGS.values():
        test_sequences.replay(*sequence)
    for number in itertools.count(first_seed):
        for module in (
            test_guarantees,
            test_guarantees_of_services,
            test_guarantees_of_tenants,
            test_guarantees_of_guests,
        ):
            module.test_the_guarantees_hold_after_every_write(number)
        for machine in paths.MACHINES:
            paths.test_the_guarantees_hold_along_the_whole_path(machine, number, examples=20)
        print(f"seed {number}: {Machine.steps} steps so far", flush=True)
        if Machine.steps >= most_steps:
            break
