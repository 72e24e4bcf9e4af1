import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from trimtab.supervision.gate import BURST, MAX_BYTES, RATE, VERBS, Gate
from trimtab.supervision.wire import encode


class Desk:
    """A gate, and a loop that accepts whatever gets through."""

    def __init__(self, **options):
        self.time = 0.0
        self.commands = []
        self._gate = Gate(self._accept, "MQTT", now=lambda: self.time, **options)

    def _accept(self, command):
        self.commands.append(command)
        command.reply({"ok": True, "error": None})

    def send(self, message):
        replies = []
        self._gate.handle(
            message if isinstance(message, bytes) else json.dumps(message).encode(), replies.append
        )
        (reply,) = replies
        return json.loads(encode(reply))


@pytest.mark.parametrize(
    ("message", "verb", "values"),
    [
        ({"command": " Pause "}, "pause", {}),
        (b'\xef\xbb\xbf{"command": "hold"}\r\n', "hold", {}),
        ({"command": "set", "knob": "valve", "value": 3}, "set", {"valve": 3}),
        ({"command": "set", "values": {"valve": 3, "Küche": -0.5}}, "set", {"valve": 3, "Küche": -0.5}),
        ({"command": "set", "knobs": {"valve": 0}}, "set", {"valve": 0}),
        ({"command": "freeze", "knob": "valve"}, "freeze", {"valve": None}),
        ({"command": "freeze", "knobs": ["a", "b"], "value": 2}, "freeze", {"a": 2, "b": 2}),
        ({"command": "set", "knob": "fan", "value": " ON"}, "set", {"fan": "ON"}),
        ({"command": "release"}, "release", {}),
        ({"command": "release", "name": "valve", "value": None}, "release", {"valve": None}),
        ({"command": "target", "target": "comfort", "value": 19}, "target", {"comfort": 19}),
        ({"command": "rate", "value": 4}, "rate", {"liking": 4}),
        ({"command": "rate", "sensor": "other", "rating": 4, "trial": 7}, "rate", {"other": 4}),
    ],
)
def test_spellings(message, verb, values):
    desk = Desk(people=["liking"])
    assert desk.send(message)["ok"]
    assert [(command.verb, command.values, command.source) for command in desk.commands] == [
        (verb, values, "MQTT")
    ]


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (b"stop", "not JSON"),
        (b"\xff\xfe\xfd", "not JSON"),
        (["stop"], "JSON object"),
        pytest.param(b"[" * 60_000, "nested", id="deep"),
        pytest.param(b'{"command": "stop"}' + b" " * MAX_BYTES, "bytes", id="large"),
        ({}, "missing"),
        ({"command": "halt"}, "choose from"),
        ({"command": "resume", "knob": "valve"}, '"knob"'),
        ({"command": "release", "knobb": "valve"}, '"knobb"'),
        ({"command": "release", "knob": None}, "not a name"),
        ({"command": "release", "knobs": []}, "needs a knob"),
        ({"command": "set", "value": 3}, "needs a knob"),
        ({"command": "set", "knob": "valve"}, "finite number"),
        ({"command": "set", "knob": "valve", "value": float("nan")}, "finite number"),
        ({"command": "set", "knob": "valve", "value": 10**400}, "finite number"),
        ({"command": "set", "knob": "valve", "value": True}, "finite number"),
        ({"command": "target", "name": "comfort", "value": "21,5"}, "finite number"),
        ({"command": "set", "knob": "fan", "value": "ON\x1b[2J"}, "finite number"),
        ({"command": "set", "knob": "\ud800\x1b[2J", "value": 1}, "not a name"),
        ({"command": "rate", "value": 1}, "needs a sensor"),
        ({"command": "rate", "sensor": "s", "value": 1, "trial": 1.5}, "number of a trial"),
        ({"command": "stop", "id": {"a": 1}}, '"id"'),
    ],
)
def test_malformed_commands_are_refused_with_the_cause(message, cause):
    desk = Desk()
    reply = desk.send(message)
    assert not reply["ok"]
    assert cause in reply["error"]
    assert not desk.commands


@pytest.mark.parametrize("identifier", ["a1", 0, 17])
@pytest.mark.parametrize("verb", ["pause", "nonsense"])
def test_the_reply_carries_the_id(verb, identifier):
    assert Desk().send({"command": verb, "id": identifier})["id"] == identifier


@pytest.mark.parametrize(
    ("message", "needs"),
    [
        ({"command": "reset"}, "reset"),
        ({"command": "set", "knob": "valve", "value": 0}, "set"),
        ({"command": "freeze", "knob": "valve", "value": 0}, "set"),
        ({"command": "freeze", "knob": "fan", "value": "ON"}, "set"),
        ({"command": "target", "name": "comfort", "value": 90}, "set"),
    ],
)
def test_what_chooses_a_value_needs_permission(message, needs):
    others = {"set", "reset"} - {needs}
    assert f'add "{needs}" to supervision.allow' in Desk(allow=others).send(message)["error"]
    assert Desk(allow=[needs]).send(message)["ok"]


def test_freezing_in_place_and_rating_need_none():
    desk = Desk(allow=[])
    assert desk.send({"command": "freeze", "knob": "valve"})["ok"]
    assert desk.send({"command": "rate", "sensor": "liking", "value": 3})["ok"]


def test_a_flood_shuts_out_only_its_own_verb_and_only_for_a_while():
    desk = Desk()
    assert sum(desk.send({"command": "hold"})["ok"] for _ in range(500)) == pytest.approx(BURST, abs=1)
    assert desk.send({"command": "resume"})["ok"]
    assert all(desk.send({"command": verb})["ok"] for verb in ("pause", "stop") * 500)
    desk.time += 1
    assert sum(desk.send({"command": "hold"})["ok"] for _ in range(500)) == pytest.approx(RATE, abs=1)


KEYS = st.sampled_from(["id", "knob", "knobs", "name", "value", "values", "trial", "sensor", "rating"])
ANY = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner, max_size=2),
    max_leaves=3,
)


@given(
    st.binary(max_size=20)
    | st.builds(dict, st.dictionaries(KEYS, ANY, max_size=3), command=st.sampled_from(VERBS))
)
def test_anything_gets_one_reply_and_no_value_gets_past_the_permissions(message):
    desk = Desk(allow=[])
    assert desk.send(message)["ok"] == bool(desk.commands)
    for command in desk.commands:
        assert command.verb == "rate" or set(command.values.values()) <= {None}
