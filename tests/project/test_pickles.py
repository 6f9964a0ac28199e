"""Values that earlier releases pickled still load, whole."""

import pickle

import attrs
import pytest

import qoder_decisions as qd
from qoder_decisions import bulk

from ..support import DONE, QUALITY, ROOT, TEAM, Team


def load(name):
    return pickle.loads((ROOT / "tests" / "data" / name).read_bytes())


@pytest.fixture(scope="module")
def values():
    return load("v1.pickle")


def test_records_and_questions(values):
    assert (values["decision"][TEAM], values["decision"].session_id) == (Team.BILLING, "sess_1")
    assert values["decision with fields read"].context == qd.Context("state")
    assert (values["verdict"].resolved, values["verdict"].completion) == (True, 0.5)
    assert values["questions"] == [DONE, TEAM, QUALITY]
    assert values["decision"][values["questions"][1]] is Team.BILLING
    assert values["page"].data[0].template == qd.Template("tmpl_default", "default")
    assert (values["attempt"].next, values["policy"]) == ("return", qd.RetryPolicy(max_resends=3))
    assert repr(values["service account"]) == "ServiceAccount(region='cn')"


def test_the_values_of_jobs(values):
    assert (values["outcome"].status, values["pending outcome"].status) == ("completed", "pending")
    assert (values["status"].completed, values["result"].answers["completion"]) == (3, 1)
    assert values["summary"].coverage == bulk.Coverage(3, 0, 0, {})
    assert values["summary"].baseline.changes["completion"].flipped == 3
    assert bulk.check(values["summary"], ["completion.mean>=0.7"]) == values["checks"]


def test_errors(values):
    assert len(values["errors"]) == 18
    assert {str(error) for error in values["errors"]} == {"Broken. (code=c, status_code=500)"}


def test_a_guardrails_verdict():
    verdict = load("v1-guard.pickle")
    assert (verdict.blocked, verdict.decision[DONE], verdict.omitted_messages) == (True, True, 2)


@pytest.mark.parametrize("name", ["v1.pickle", "v2.pickle", "v3.pickle", "v4.pickle"])
def test_fields_that_came_later_have_their_defaults(name):
    values = load(name)
    for value in filter(lambda value: attrs.has(type(value)), values.values()):
        assert attrs.asdict(value).keys() == attrs.fields_dict(type(value)).keys()
        assert repr(pickle.loads(pickle.dumps(value))) == repr(value)


@pytest.mark.parametrize(
    ("module", "function"),
    [
        ("_encoding", qd.strip_control),
        ("bulk._inputs", bulk.read_items),
        ("bulk._stream", bulk.stream),
        ("bulk._tally", bulk.summarize),
    ],
)
def test_a_function_is_found_under_its_former_module(module, function):
    reference = f"cqoder_decisions.{module}\n{function.__name__}\n."
    assert pickle.loads(reference.encode()) is function


def test_the_values_of_release_0_2():
    values = load("v2.pickle")
    assert values["verdict"].decision == values["finish"].decision
    assert values["page"].data[0].template.version == 7
    assert [message.text for message in values["messages"]] == ["Hello.", "Hi."]
    assert values["status"].evaluations == 6
    assert values["outcome"].status == "failed"
    assert values["summary"].baseline.changes["completion"].flipped == 3
    assert bulk.check(values["summary"], [c.rule for c in values["checks"]]) == values["checks"]
    assert bulk.review in values["functions"]


def test_the_values_of_release_0_3():
    values = load("v3.pickle")
    assert values["verdict"].decision == values["finish"].decision
    assert values["verdict from a dict"].to_dict() == {"resolved": True, "completion": 1}
    assert values["page"].data[0].metadata == {"a": 1}
    assert (values["item"].state, values["item"].columns) == ({"b": "No", "a": "q0"}, {"team": "x"})
    assert (values["status"].evaluations, values["outcome"].status) == (6, "failed")
    assert len(values["summary"].questions["resolved"].labels.conflicts) == 1
    assert bulk.check(values["summary"], [c.rule for c in values["checks"]]) == values["checks"]
    assert len(values["errors"]) == 19
    assert {bulk.forget, bulk.score_frame, qd.yes_no} < set(values["functions"])
    assert load("v3-guard.pickle").decision == values["decision"]


def test_the_values_of_release_0_4():
    values = load("v4.pickle")
    assert (values["turn"].session_id, values["turn"].is_finished) == ("sess_0", True)
    assert (values["verdict"].blocked, values["blocked"].verdict) == (True, values["verdict"])
    assert values["checks"][0].drops[0].group == {"template": "support"}
    assert bulk.check(values["summary"], [c.rule for c in values["checks"]]) == values["checks"]
