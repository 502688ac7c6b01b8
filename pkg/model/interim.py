"""What a live rule is to do for as long as its edit is delayed, if it is not to stay as it is.

A builder asks for this when one part of an edit may not wait for the rest, such as a share that is taken back.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from pkg.model.routing import Actions
from pkg.model.stack import LoadBalancer, detail_of, with_details

_KEY = "interim_actions"


class InterimActions(NamedTuple):
    rule_arn: str
    old: Actions  # the new ones count only while the rule still has these
    new: Actions


def with_interim_actions(wanted: LoadBalancer, interim: Iterable[InterimActions]) -> LoadBalancer:
    return with_details(wanted, **{_KEY: tuple(interim) or None})


def interim_actions_of(wanted: LoadBalancer) -> Sequence[InterimActions]:
    return detail_of(wanted, _KEY) or ()
