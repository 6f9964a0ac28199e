"""Questions, and the input rules that are checked before anything is sent."""

import dataclasses
import json
import math
from collections import OrderedDict
from datetime import UTC, date, datetime
from decimal import Decimal
from enum import Enum, IntEnum, StrEnum
from pathlib import PurePosixPath
from uuid import UUID

import attrs
import pytest

from qoder_decisions import InvalidRequestError, choice, score, strip_control, yes_no
from qoder_decisions._wire.encoding import encode
from qoder_decisions._wire.requests import PreparedQuestions

from ..support import ASK, DONE, QUALITY, TEAM, Team


class Priority(IntEnum):
    LOW = 1
    HIGH = 2


def nested(depth):
    value = 1
    for _ in range(depth):
        value = {"a": value}
    return value


def circular():
    state = {"a": []}
    state["a"].append(state)
    return state


async def test_answers_come_back_as_they_went_in(emulator, client):
    by_name = choice("How urgent?", Priority, name="priority")
    levels = score("How good?", Priority, name="level")
    unnamed = choice("Which?", {"a": "The first.", "b": None})
    emulator.answers = {"team": Team.TECHNICAL, "priority": Priority.HIGH, "level": "HIGH"}
    emulator.answers |= {"completion": 0.5, "resolved": False}
    questions = [TEAM, by_name, levels, QUALITY, DONE.to_dict(), unnamed]
    decision = await client.create(questions=iter(questions), state={"text": "The first."})
    assert decision[TEAM] is Team.TECHNICAL
    assert decision[by_name] is decision[levels] is Priority.HIGH
    assert (decision[QUALITY], decision[DONE], decision[unnamed]) == (0.5, False, "a")
    assert [decision[name] for name in ("team", "priority", "level")] == ["technical", "HIGH", 2]


def test_descriptions_are_sent():
    assert yes_no("Done?", yes="It works.").to_dict()["choices"] == [
        {"value": True, "description": "It works."},
        {"value": False},
    ]
    assert score("Good?", {"No": (0, "Broken."), "Yes": 1}).to_dict()["levels"] == [
        {"label": "No", "score": 0, "description": "Broken."},
        {"label": "Yes", "score": 1},
    ]


@pytest.mark.parametrize(
    "build", [lambda: choice("?", {"a", "b"}), lambda: choice("?", "ab"), lambda: score("?", ["a"])]
)
def test_options_need_an_order(build):
    with pytest.raises(InvalidRequestError, match="must be"):
        build()


def asking(base=DONE, **changes):
    return {"questions": [base.to_dict() | changes]}


GOOD = {"label": "a", "score": 0}
BROKEN = [
    ({"state": None}, "state"),
    ({"session_id": "sess_1"}, "state"),
    ({"state": {}}, "state"),
    ({"state": "text"}, "state"),
    ({"state": [1]}, "state"),
    ({"state": {"session_context": 1}}, "state.session_context"),
    ({"state": {StrEnum("K", "session_context").session_context: 1}}, "state.session_context"),
    ({"state": {"log": ["", "", "", "\x1b[31m"]}}, "state.log[3]"),
    ({"state": {"a b": "\x00"}}, "state['a b']"),
    ({"state": {"a": "x" * 300 + "\x85"}}, "state.a"),
    ({"state": {"\x7f": 1}}, "state['\\x7f']"),
    ({"state": {"a": "\ud83d"}}, "state.a"),
    ({"state": {"a": math.nan}}, "state.a"),
    ({"state": {"a": Decimal("NaN")}}, "state.a"),
    ({"state": {"a": 10**400}}, "state.a"),
    ({"state": {"a": {1: 1, "1": 2}}}, "state.a['1']"),
    ({"state": {"a": {None: 1}}}, "state.a[None]"),
    ({"state": {"a": {1, 2}}}, "state.a"),
    ({"state": {"a": b"bytes"}}, "state.a"),
    ({"state": {"a": object()}}, "state.a"),
    ({"state": {"a": [0] * 1001}}, "state.a"),
    ({"state": nested(16)}, "state" + ".a" * 15),
    ({"state": {"a": "x" * (1 << 20)}}, "state.a"),
    ({"state": {"a": "\n" * 600_000}}, "state"),
    *[
        ({"state": None, "session_id": bad}, "session_id")
        for bad in ("", " a", "a/b", "a\\b", "a?", "a#", "a\n", "会" * 86, 7)
    ],
    *[({"idempotency_key": bad}, "idempotency_key") for bad in (" ", "a\r\nb", "k" * 257, 7)],
    *[({"questions": bad}, "questions") for bad in ([], DONE, "text", [yes_no("?")] * 33)],
    *[({"questions": kind([DONE, TEAM])}, "questions") for kind in (set, frozenset)],
    ({"questions": ["text"]}, "questions[0]"),
    ({"questions": [DONE, DONE]}, "questions[1].name"),
    (asking(name=""), "questions[0].name"),
    (asking(name="名" * 43), "questions[0].name"),
    (asking(name="a\tb"), "questions[0].name"),
    (asking(type="rank"), "questions[0].type"),
    (asking(model="x"), "questions[0].model"),
    (asking(levels=[]), "questions[0].levels"),
    (asking(instructions=""), "questions[0].instructions"),
    (asking(instructions="\x07"), "questions[0].instructions"),
    (asking(instructions={"a"}), "questions[0].instructions"),
    (asking(choices=[{"value": "a"}]), "questions[0].choices"),
    (asking(choices=[{"value": str(n)} for n in range(33)]), "questions[0].choices"),
    (asking(choices=["a", "b"]), "questions[0].choices[0]"),
    *[
        (asking(choices=[{"value": "a"}, {"value": bad}]), "questions[0].choices[1].value")
        for bad in ("a", "", 1, None)
    ],
    (asking(QUALITY, levels=[GOOD, GOOD | {"label": ""}]), "questions[0].levels[1].label"),
    (
        asking(QUALITY, levels=[GOOD, GOOD | {"description": 1}]),
        "questions[0].levels[1].description",
    ),
    *[
        (asking(QUALITY, levels=[GOOD, GOOD | {"score": bad}]), "questions[0].levels[1].score")
        for bad in (True, "1", math.inf)
    ],
]


@pytest.mark.parametrize(("change", "path"), BROKEN, ids=[path for _, path in BROKEN])
async def test_a_broken_rule_is_refused_with_its_place(emulator, client, change, path):
    with pytest.raises(InvalidRequestError) as raised:
        await client.create(**ASK | change)
    assert (raised.value.path, emulator.creates) == (path, 0)


async def test_input_at_each_limit_is_taken(emulator, client):
    emulator.context_limit = math.inf
    questions = [choice("?", map(str, range(32)), name=f"{n:0128}") for n in range(32)]
    state = {"deep": nested(14), "wide": [0] * 1000, "lines": "a\tb\r\n" * 99 + "©", "fill": ""}
    body = {"state": state, "questions": [question.to_dict() for question in questions]}
    size = len(json.dumps(body, ensure_ascii=False, separators=(",", ":")).encode())
    state["fill"] = "x" * ((1 << 20) - size)
    await client.create(questions=questions, state=state, idempotency_key="键" * 85)
    assert emulator.completed == [body]


async def test_ordinary_python_values_are_state(emulator, client):
    class Model:
        def model_dump(self):
            return {"on": date(2026, 3, 1)}

    state = OrderedDict(
        when=datetime(2026, 3, 1, tzinfo=UTC),
        id=UUID(int=1),
        price=Decimal("1.10"),
        team=Team.BILLING,
        point=attrs.make_class("Point", ["x"])(1),
        pair=dataclasses.make_dataclass("Pair", ["y"])((1, 2.5)),
        model=Model(),
        path=PurePosixPath("/a"),
        long=10**20 + 1,
        keys={1: None, Enum("E", {"A": "a"}).A: True},
        subclasses=[type("S", (str,), {})("s"), type("F", (float,), {})(0.5)],
    )
    await client.create(questions=[DONE], state=state)
    assert emulator.completed[0]["state"] == {
        "when": "2026-03-01T00:00:00+00:00",
        "id": "00000000-0000-0000-0000-000000000001",
        "price": "1.10",
        "team": "billing",
        "point": {"x": 1},
        "pair": {"y": [1, 2.5]},
        "model": {"on": "2026-03-01"},
        "path": "/a",
        "long": 10**20 + 1,
        "keys": {"1": None, "a": True},
        "subclasses": ["s", 0.5],
    }


async def test_a_changed_dict_is_checked_again(client):
    question = DONE.to_dict()
    await client.create(**ASK | {"questions": [question]})
    question["choices"].pop()
    with pytest.raises(InvalidRequestError, match="2 to 32"):
        await client.create(**ASK | {"questions": [question]})


@pytest.mark.parametrize(
    "change",
    [
        {"state": {"a": ["\x1b" * 9] * 1001}},
        {"questions": [yes_no("?")] * 33},
        {"state": None, "session_id": "a/b"},
    ],
)
async def test_without_validation_the_service_decides(emulator, client, change):
    with pytest.raises(InvalidRequestError) as raised:
        await client.create(**ASK | change, validate=False)
    assert (raised.value.status_code, emulator.creates) == (400, 1)


@pytest.mark.parametrize("change", [{"state": circular()}, {"questions": [{"text": "?"}]}])
async def test_without_validation_what_cannot_be_sent_is_still_refused(emulator, client, change):
    with pytest.raises(InvalidRequestError):
        await client.create(**ASK | change, validate=False)
    assert emulator.creates == 0


def test_strip_control_removes_terminal_codes_and_keeps_lines():
    state = {"log\x00": ("\x1b[1;31mFAIL\x1b[0m\ta\r\n", "\x1b]0;title\x07ok\x08"), "n": 1}
    assert strip_control(state) == {"log": ["FAIL\ta\r\n", "ok"], "n": 1}


@pytest.mark.parametrize("state", [{"a": 1, "a\x00": 2}, circular()])
def test_strip_control_loses_nothing_silently(state):
    with pytest.raises(InvalidRequestError):
        strip_control(state)


def test_a_subclass_of_int_is_sent_as_a_number():
    class Count(int):
        pass

    assert encode({"count": Count(3)}, "state") == b'{"count":3}'


def test_choices_must_be_a_list():
    question = TEAM.to_dict() | {"choices": "billing"}
    with pytest.raises(InvalidRequestError, match="choices must be a list"):
        PreparedQuestions.of([question])
