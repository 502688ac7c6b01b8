"""Any input gives a value or a typed problem, and nothing later on raises."""

from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.fuzz.parsers import PARSERS

FINDINGS = sorted((Path(__file__).parent / "findings").glob("*"))
AWKWARD = [
    *(b"", b"null", b"-1", b"1e999", b"[]", b"{}", b'"', b"\\", b",", b"=", b"/", b"*", b"\x00", b"\xff"),
    *(b"9" * 5000, b"[" * 5000, b"1" * 120 + b"x", b"\\ud800", "²".encode(), "٣".encode(), b"(a+)+$", b"#{port}"),
]
SPLICES = st.lists(
    st.tuples(st.floats(0, 1), st.integers(0, 8), st.sampled_from(AWKWARD) | st.binary(max_size=4)),
    min_size=1,
    max_size=3,
)


@pytest.mark.parametrize("name", PARSERS)
def test_the_seeds_and_what_the_fuzzer_has_found_raise_nothing(name):
    findings = [path.read_bytes() for path in FINDINGS if path.name.startswith(f"{name}-")]
    for text in (*PARSERS[name].seeds, *findings):
        PARSERS[name].read(text)


@pytest.mark.parametrize("name", PARSERS)
@settings(max_examples=400, deadline=None, derandomize=True)
@given(data=st.data(), splices=SPLICES)
def test_a_damaged_input_raises_nothing(name, data, splices):
    text = data.draw(st.sampled_from(PARSERS[name].seeds))
    for share, length, piece in splices:
        start = int(share * len(text))
        text = text[:start] + piece + text[start + length :]
    PARSERS[name].read(text)
