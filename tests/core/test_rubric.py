import json
import pickle
from typing import Literal

import pytest
from attrs.exceptions import FrozenInstanceError

import qoder_decisions as qd
from qoder_decisions import InvalidRequestError, Rubric, choice, score, yes_no
from qoder_decisions._rubric import prepare_questions

from ..support import DONE, QUALITY, STATE, TEAM, Review, Team


class Triage(Rubric):
    team = choice("Which team?", Team)
    urgent = yes_no("Is the customer blocked?")


async def test_one_request_fills_every_attribute(emulator, client):
    emulator.answers = {"team": Team.TECHNICAL, "urgent": True}
    verdict = await client.decide(Triage, state=STATE)
    assert (verdict.team, verdict.urgent, emulator.creates) == (Team.TECHNICAL, True, 1)
    assert verdict.decision[Triage.team] is Team.TECHNICAL
    assert repr(verdict).startswith("Triage(team=<Team.TECHNICAL: 'technical'>, urgent=True, ")
    assert {pickle.loads(pickle.dumps(verdict))} == {verdict}
    with pytest.raises(FrozenInstanceError):
        verdict.urgent = False


def test_rubrics_inherit_replace_and_drop_questions():
    class Both(Triage, Review):
        urgent = yes_no("Is it on fire?")
        completion = None
        polite = yes_no("Is it polite?")

    assert [(q.name, q.instructions) for q in Both.questions] == [
        ("resolved", "Is it resolved?"),
        ("team", "Which team?"),
        ("urgent", "Is it on fire?"),
        ("polite", "Is it polite?"),
    ]
    assert Triage.urgent.instructions == "Is the customer blocked?"


@pytest.mark.parametrize(
    ("attributes", "path"),
    [
        ({"decision": yes_no("?")}, "Bad.decision"),
        ({"questions": yes_no("?")}, "Bad.questions"),
        ({"other": DONE}, "Bad.other"),
        ({"comma": (yes_no("?"),)}, "Bad.comma"),
        ({"lonely": choice("?", ["a"])}, "Bad.lonely.choices"),
        ({f"q{n}": yes_no("?") for n in range(33)}, "questions"),
    ],
)
def test_a_mistake_raises_where_the_rubric_is_defined(attributes, path):
    with pytest.raises(InvalidRequestError) as raised:
        type("Bad", (Rubric,), attributes)
    assert raised.value.path == path


@pytest.mark.parametrize("name", ["rubric.json", "rubric.toml", "RUBRIC.TOML"])
def test_rubrics_round_trip_through_files(tmp_path, name):
    class Wordy(Triage):
        quality = score('多好？\n"Say" \\ 😀', {"差": (-1.5, "Bad."), "好": 1e22})

    Wordy.to_file(tmp_path / name)
    assert Rubric.from_file(tmp_path / name).questions == Wordy.questions


async def test_a_file_may_use_any_name_and_start_with_a_bom(tmp_path, emulator, client):
    questions = [DONE.to_dict() | {"name": name} for name in ("decision", "a b")]
    (tmp_path / "r.json").write_text(json.dumps({"questions": questions}), "utf-8-sig")
    emulator.answers = {"decision": True, "a b": False}
    verdict = await client.decide(Rubric.from_file(tmp_path / "r.json"), state=STATE)
    assert (verdict.decision["decision"], getattr(verdict, "a b")) == (True, False)


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("r.yaml", "", r"\.json or \.toml"),
        ("r.json", '{\n"questions": [,]}', "line 2"),
        ("r.json", '{"questions": [], "questions": []}', "appears twice"),
        ("r.toml", "", "1 to 32"),
        ("r.toml", "questions = []\n[[question]]\nname = 'a'", "'question' is not a key"),
        ("r.json", json.dumps({"more": {"a": [DONE.to_dict()]}}), "'more' is not a key"),
        ("r.json", json.dumps(DONE.to_dict() | {"questions": []}), "'type' is not a key"),
        ("r.json", json.dumps([yes_no("?").to_dict()]), r"questions\[0\].name is missing"),
    ],
)
def test_a_broken_file_is_named_with_its_fault(tmp_path, name, text, said):
    (tmp_path / name).write_text(text, "utf-8")
    with pytest.raises(InvalidRequestError, match=f"{name}.*{said}"):
        Rubric.from_file(tmp_path / name)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('guidance = "Be strict."', "'guidance' is not a key"),
        ('[[questions]]\ntype = "yesno"', "'yes_no', 'choice' or 'score'"),
    ],
)
def test_what_the_judge_would_never_read_is_refused(tmp_path, text, said):
    (tmp_path / "r.toml").write_text(text, "utf-8")
    with pytest.raises(qd.InvalidRequestError, match=said):
        qd.Rubric.from_file(tmp_path / "r.toml")


async def test_decide_refuses_a_list_before_paying(emulator, client):
    with pytest.raises(InvalidRequestError, match="use create"):
        await client.decide([DONE], state=STATE)
    assert emulator.creates == 0


async def test_a_verdict_as_plain_values(emulator, client):
    emulator.answers = {"team": Team.TECHNICAL, "urgent": True}
    verdict = await client.decide(Triage, state=STATE)
    assert json.dumps(verdict.to_dict()) == '{"team": "technical", "urgent": true}'


async def test_a_question_may_still_be_named_to_dict(client):
    rubric = type("Old", (Rubric,), {"to_dict": yes_no("?")})
    assert (await client.decide(rubric, state=STATE)).to_dict in (True, False)


def test_a_verdict_from_its_answers():
    class Triage(qd.Rubric):
        team = TEAM
        tone = qd.choice("Which tone?", Literal["calm", "cross"])
        completion = QUALITY

    answers = {"team": "billing", "tone": "cross", "completion": 1}
    verdict = Triage.from_dict(answers | {"team": Team.BILLING})
    assert (verdict.team, verdict.tone, verdict.decision.emulated) == (Team.BILLING, "cross", True)
    assert verdict.to_dict() == answers
    assert verdict == Triage.from_dict(answers)
    for wrong in {"tone": "glad"}, {"completion": True}, {"speed": 1}:
        with pytest.raises(qd.InvalidRequestError, match="must"):
            Triage.from_dict(answers | wrong)


SHORT = """
[[questions]]
type = "yes_no"
name = "resolved"
instructions = "Is it resolved?"
yes = "They say so."

[[questions]]
type = "choice"
name = "tone"
instructions = "Which tone?"
choices = ["polite", "rude"]

[[questions]]
type = "choice"
name = "team"
instructions = "Which team?"
choices = { billing = "Money.", technical = "Faults." }

[[questions]]
type = "score"
name = "completion"
instructions = "How complete?"
levels = { Missing = 0, Complete = [1, "All done."] }
"""


def test_a_file_is_as_short_as_its_python_twin_and_gives_the_same_request(tmp_path):
    class Twin(qd.Rubric):
        resolved = qd.yes_no("Is it resolved?", yes="They say so.")
        tone = qd.choice("Which tone?", ["polite", "rude"])
        team = qd.choice("Which team?", {"billing": "Money.", "technical": "Faults."})
        completion = qd.score("How complete?", {"Missing": 0, "Complete": (1, "All done.")})

    (path := tmp_path / "a.toml").write_text(SHORT, "utf-8")
    assert prepare_questions(qd.Rubric.from_file(path)).encoded == prepare_questions(Twin).encoded
    for old, new in (
        ("yes =", "yse ="),
        ("yes =", "choices ="),
        ("[1, ", "[1, 2, "),
        ('"rude"', "7"),
    ):
        path.write_text(SHORT.replace(old, new), "utf-8")
        with pytest.raises(qd.InvalidRequestError, match=r"a\.toml"):
            qd.Rubric.from_file(path)
