"""How a cause is worded, in `lbc history` and in its Event."""

import pytest

from pkg.journal.record import Cause, Why

SHOP = "Ingress default/shop"


@pytest.mark.parametrize("why", [Why.DRIFT, Why.LOOKUP, Why.UNKNOWN])
def test_the_last_writer_is_not_named_where_no_edit_is_the_cause(why):
    text = str(Cause(why, SHOP, manager="kubectl-annotate"))
    assert SHOP in text and "kubectl-annotate" not in text


@pytest.mark.parametrize(
    ("cause", "text"),
    [
        (Cause(Why.EDIT, SHOP, manager="helm", by_manager=True), f"edit of {SHOP}, by helm"),
        (Cause(Why.EDIT, SHOP), f"edit of {SHOP}"),
        (
            Cause(Why.DELETION, SHOP, manager="helm"),
            f"deletion of {SHOP}, by an unknown client (the object's last known writer is helm)",
        ),
    ],
)
def test_an_edit_is_put_down_to_a_manager_only_if_it_is_known_to_be_its_own(cause, text):
    assert str(cause) == text
