import subprocess
import sys
from functools import partial
from random import Random

import pandas as pd
import pytest

import qoder_decisions as qd
from qoder_decisions import bulk
from qoder_decisions.bulk._run.frames import score_frame

from ..support import DONE, ROOT, Review

scored = partial(score_frame, questions=Review, run_id="night-1")

WITHOUT_DASK = """
import sys
sys.modules["dask"] = None
from qoder_decisions.bulk._run.frames import score_frame
assert "pandas" not in sys.modules
import pandas as pd
from tests.support import Review
print(*score_frame(pd.DataFrame({"a": ["b"]}), questions=Review, run_id="a").decision_status)
"""


def test_it_needs_no_dask_and_imports_pandas_on_use(service):
    output = subprocess.check_output(
        [sys.executable, "-c", WITHOUT_DASK], cwd=ROOT, encoding="utf-8"
    )
    assert output == "completed\n"


async def test_a_row_has_the_id_and_the_state_that_it_has_in_a_file(service):
    frame = pd.DataFrame({"ID": [1.0], "Unnamed: 0": [0], 7: ["a"]})
    questions = [qd.yes_no("Is it so?", name="so")]
    [decision_id] = scored(frame, questions=questions).decision_id
    item = bulk.Item("1", state={"7": "a"})
    async with (
        qd.AsyncClient() as client,
        bulk.stream(client, [item], questions=questions, run_id="night-1") as outcomes,
    ):
        assert [outcome.decision.id async for outcome in outcomes] == [decision_id]


def test_columns_are_named_as_in_a_file(service):
    rows = [{"Ticket No": 1, "vars": {"q": "a", "gold": 1}, "Reply": "b"}, {"Reply": "c"}]
    result = scored(pd.DataFrame(rows), id_column="ticket_no", state_columns=["vars.q", "reply"])
    assert list(result.decision_status) == ["completed"] * 2
    states = sorted((body["state"] for body in service.completed), key=len)
    assert states == [{"Reply": "c"}, {"vars.q": "a", "Reply": "b"}]


@pytest.mark.parametrize(
    ("state_columns", "said"),
    [("vars.x", "there is no"), (["other.q"], "there is no"), (["ab"], "both 'a_b' and")],
)
def test_a_wrong_name_is_refused_before_anything_is_sent(state_columns, said):
    frame = pd.DataFrame({"vars": [{"q": 1}], "a_b": [1], "AB": [1]})
    with pytest.raises(qd.InvalidRequestError, match=said):
        scored(frame, state_columns=state_columns)


def test_answers_have_their_questions_types(service):
    questions = [
        qd.choice("Which?", ["a", "b"], name="text"),
        qd.choice("Which?", ["a", True], name="mixed"),
    ]
    result = scored(pd.DataFrame({"n": [1]}), questions=questions)
    assert (result.text.dtype, result.mixed.dtype) == ("string", "object")


def test_a_frame_sends_its_columns_in_the_order_that_is_named(service):
    for order in ["b", "a"], ["a", "b"]:
        scored(pd.DataFrame({"a": ["x"], "b": ["y"]}), state_columns=order)
        assert list(service.completed[-1]["state"]) == order


@pytest.mark.parametrize(
    ("columns", "said"),
    [({"text": ["a"], "reward": [1]}, "reward may hold"), ({"text": [None, " "]}, "No row has")],
)
def test_a_frame_passes_the_check_of_a_file(service, columns, said):
    with pytest.raises(qd.InvalidRequestError, match=said):
        scored(pd.DataFrame(columns))
    assert service.creates == 0


async def test_a_row_of_a_frame_is_no_state(client):
    with pytest.raises(qd.InvalidRequestError, match=r"pandas Series.*to_dict\(\)"):
        await client.create(questions=[qd.yes_no("?")], state=pd.Series({"a": "b"}))


def test_a_frame_takes_its_own_result_and_sends_only_what_it_lacks(service):
    score_frame = partial(bulk.score_frame, client=service.client, questions=[DONE], run_id="r")
    service.fault_for = lambda body: 400 if body["state"]["n"] > 6 else None
    scored = score_frame(pd.DataFrame({"n": range(10)}))
    service.clear_faults()
    scored.loc[0, "n"] = 99
    scored.loc[10, "n"] = None  # The integers become floats.
    before = service.creates
    again = score_frame(scored)
    assert list(again["decision_status"]) == ["completed"] * 10 + ["failed"]
    assert service.creates - before == 3 + 1
    assert all(list(body["state"]) == ["n"] for body in service.completed)


def test_a_new_question_does_not_replace_a_column_that_was_added_to_a_result(service):
    result = scored(pd.DataFrame({"text": ["a"]})).assign(urgent="my own")
    questions = [*Review.questions, qd.yes_no("Is it urgent?", name="urgent")]
    with pytest.raises(qd.InvalidRequestError, match="two columns named 'urgent'"):
        scored(result, questions=questions, state_columns=["text"])
    assert service.evaluations == 1


@pytest.mark.parametrize("seed", range(10))
def test_a_result_is_sent_again_only_for_a_new_text_or_wording(service, seed):
    random = Random(seed)
    questions = [qd.yes_no(f"Is it {name}?", name=name) for name in ("a=b", "c d", "e")]
    result = scored(pd.DataFrame({"id": range(6), "x": range(6), "y": "y"}), questions=questions)
    for step in range(5):
        result = result.sample(frac=1, axis="columns", random_state=random.randrange(99))
        result["id"] = random.sample(range(100), 6)
        edited = random.sample(range(6), random.randrange(3))
        result.loc[edited, "x"] += 100
        questions = random.sample(questions, random.randint(1, len(questions)))
        if is_reworded := random.random() < 0.2:
            questions[0] = qd.yes_no(f"Wording {step}?", name=questions[0].name)
        before = service.creates
        result = scored(result, questions=questions, run_id=f"day-{step}")
        assert service.creates - before == (6 if is_reworded else len(edited))
        assert len(result.columns) == 3 + len(questions) + 5
        assert not result.drop(columns="decision_error").isna().any(axis=None)


def test_the_emulators_answers_do_not_stand_for_those_of_a_remote_service(service, monkeypatch):
    result = scored(pd.DataFrame({"text": ["a", "b"]}))
    result.loc[0, "decision_emulated"] = False
    monkeypatch.setattr("qoder_decisions.bulk._run.frames.is_loopback", lambda url: False)
    scored(result)
    assert service.creates == 2 + 1


def test_sessions_are_judged_again_only_under_a_new_run_id(service):
    service.add_session("sess_1")
    first = scored(pd.DataFrame({"session_id": ["sess_1"]}))
    scored(first)
    assert service.creates == 1
    scored(first, run_id="night-2")
    assert service.evaluations == 2
