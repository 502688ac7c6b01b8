import json

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from pkg.model.owner import Owner
from pkg.model.state import (
    EMPTY_STATE,
    STATE_VERSION,
    Inheritance,
    ListenerRecord,
    MemberRecord,
    State,
    StateKey,
    decode_state,
    encode_state,
)

NAMES = StateKey("names", tuple[str, ...], ())
SINCE = StateKey("since", float, 0.0)


def small_dicts(keys, values):
    return st.dictionaries(keys, values, max_size=2)


texts = st.sampled_from(["", "web", "80:default", 'a "b"\n', "é"])
tuples = st.lists(texts, max_size=2).map(tuple)
times = st.floats(0, 4e9)
owners = st.builds(Owner, st.sampled_from(["Ingress", "Service"]), st.sampled_from(["shop/web", "shop/a.b-c", "web"]))
listeners = st.builds(ListenerRecord, rules=tuples, certificates=tuples, owns_default=st.booleans(), pending=tuples)
members = st.builds(
    MemberRecord,
    order=st.integers(-1000, 1000),
    settings=small_dicts(texts, texts | st.booleans() | st.lists(texts, max_size=2)),
    listeners=small_dicts(st.integers(1, 65535), listeners),
    retained=st.booleans(),
)
states = st.builds(
    State,
    version=st.just(STATE_VERSION),
    members=small_dicts(owners, members),
    secrets=small_dicts(texts, texts),
    warming=small_dicts(texts, times),
    shifting=small_dicts(texts, times),
    arriving=small_dicts(owners, times),
    departed=small_dicts(owners, times),
    paused=small_dicts(owners, times),
    deployed=st.booleans(),
    inherited=st.none() | st.builds(Inheritance, since=times, stack=texts, inputs=small_dicts(texts, texts)),
)


@seed(1)
@settings(max_examples=50, deadline=None, database=None)
@given(states, tuples, times)
def test_a_state_reads_back_as_it_was(state, names, since):
    state = SINCE.set(NAMES.set(state, names), since)
    decoded = decode_state(encode_state(state))
    assert decoded == state
    assert (NAMES.get(decoded), SINCE.get(decoded)) == (names, since)


def test_the_stored_form():
    record = MemberRecord(listeners={80: ListenerRecord(owns_default=True)})
    state = NAMES.set(State(STATE_VERSION, members={Owner("Ingress", "shop/web"): record}), ("a",))
    assert json.loads(encode_state(state)) == {
        "version": 1,
        "members": {"Ingress shop/web": {"listeners": {"80": {"ownsDefault": True}}}},
        "names": ["a"],
    }


def test_a_key_at_its_default_is_left_out():
    assert NAMES.set(NAMES.set(EMPTY_STATE, ("a",)), ()) == EMPTY_STATE


@pytest.mark.parametrize(
    "text",
    [
        "",
        "null",
        "[]",
        "{}",
        '{"version": 1',
        '{"version": 2}',
        '{"version": "1"}',
        '{"version": 1, "members": []}',
        '{"version": 1, "members": null}',
        '{"version": 1, "members": {"Ingress a/b": 1}}',
        '{"version": 1, "members": {"Ingress a/b": {"listeners": {"http": {}}}}}',
        '{"version": 1, "paused": {"Ingress a/b": "today"}}',
        '{"version": 1, "inherited": {}}',
    ],
)
def test_a_damaged_state_raises_the_error_that_makes_it_count_as_lost(text):
    with pytest.raises(ValueError):
        decode_state(text)


@pytest.mark.parametrize("stored", ["1", "null", '"a"', "[1]"])
def test_a_damaged_key_counts_as_lost_and_the_rest_is_read(stored):
    state = decode_state(f'{{"version": 1, "deployed": true, "since": 5, "names": {stored}}}')
    assert (NAMES.get(state), SINCE.get(state), state.deployed) == ((), 5, True)
