from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from trimtab.drivers.common.codecs.lines import Splitter, decoded

noise = st.lists(st.sampled_from(b"\r\n\r\n12.,a\x00\xff"), max_size=200).map(bytes)
cuts = st.lists(st.integers(0, 200)).map(sorted)


@given(noise, cuts)
def test_the_lines_do_not_depend_on_how_the_bytes_arrive(data, places):
    splitter = Splitter(limit=5)
    found = [line for a, b in pairwise([0, *places, 200]) for line in splitter.feed(data[a:b])]
    assert found == Splitter(limit=5).feed(data)


@given(st.lists(st.binary(max_size=100)))
def test_the_buffer_is_bounded_and_the_next_line_is_whole(garbage):
    splitter = Splitter(limit=20)
    for chunk in garbage:
        splitter.feed(chunk)
        assert len(splitter.partial) <= 21
    assert splitter.feed(b"\n21.5\r\n")[-1] == b"21.5"


def test_half_a_number_is_no_line():
    splitter = Splitter()
    assert splitter.feed(b"23.") == []
    assert splitter.feed(b"75\r\n4") == [b"23.75"]


def test_the_tail_of_an_overlong_line_is_no_line():
    splitter = Splitter(limit=8)
    assert splitter.feed(b"x" * 100) + splitter.feed(b"75\n1\n") == [b"1"]


def test_a_damaged_byte_keeps_digits_apart():
    assert decoded(b"2\xff1.5") == "2\ufffd1.5"
