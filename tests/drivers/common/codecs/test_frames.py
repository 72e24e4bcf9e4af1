from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from trimtab.drivers.common.codecs.frames import MAX_FRAME, Decoder, Frame

bodies = st.lists(st.sampled_from(b"\xc0\xdb\xdc\xdd\x00A"), max_size=40).map(bytes)
frames = st.builds(Frame, st.sampled_from([b"S", b"r"]), st.integers(0, 2**16 - 1), bodies)


@given(st.lists(st.tuples(st.binary(max_size=30), frames), max_size=5), st.lists(st.integers(0, 700)))
def test_frames_survive_garbage_between_them_and_any_split(sent, places):
    data = b"".join(garbage + frame.encode() for garbage, frame in sent)
    decoder = Decoder()
    found = [frame for a, b in pairwise([0, *sorted(places), 700]) for frame in decoder.feed(data[a:b])]
    assert found == [frame for _, frame in sent]


@given(frames, st.data())
def test_a_changed_byte_gives_no_frame(frame, draw):
    data = bytearray(frame.encode())
    data[draw.draw(st.integers(1, len(data) - 2))] ^= draw.draw(st.integers(1, 255))
    assert Decoder().feed(bytes(data)) == []


def test_an_endless_frame_is_dropped():
    decoder, frame = Decoder(), Frame(b"r", 1)
    assert decoder.feed(Frame(b"r", 0, bytes(MAX_FRAME)).encode() + frame.encode()) == [frame]


def test_the_bytes_are_those_in_the_documentation():
    assert Frame(b"H", 1).encode().hex(" ") == "c0 48 01 00 2b 34 d3 98 c0"
