import os
import signal
import threading
from datetime import date
from functools import partial

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import qoder_decisions as qd
from qoder_decisions.bulk._run.frames import score_frame as score_pandas
from qoder_decisions.integrations.dask import score_frame

from ..support import Review, block_until, completions

scored = partial(score_frame, questions=Review, run_id="night-1")


def test_a_pandas_frame_gets_typed_columns_and_a_rerun_replays(service):
    service.answers = {"resolved": True, "completion": 0.5}
    columns = {"id": [7, 8, 9], "text": ["a", "\x00", "c"], "n": pd.array([1, 2, None], "Int64")}
    frame = pd.DataFrame(columns, index=["x", "x", "y"])
    result = scored(frame)
    assert list(result.decision_status) == ["completed", "failed", "completed"]
    assert list(result.completion) == [0.5, pd.NA, 0.5]
    assert (result.resolved.dtype, result.decision_error.iloc[1]) == (
        "boolean",
        "invalid_decision_input",
    )
    assert [body["state"] for body in service.completed] == [
        {"n": 1, "text": "a"},
        {"n": None, "text": "c"},
    ]
    assert scored(frame[::-1])[::-1].equals(result)
    assert (service.evaluations, list(frame)) == (2, list(columns))


def test_a_spent_quota_stops_the_task_and_leaves_its_rows_pending(service):
    service.quota = 1
    result = scored(
        pd.DataFrame({"Session ID": [None, *map("sess_{}".format, range(99))]}), concurrency=2
    )
    assert list(result.decision_status) == ["failed", "completed", *["pending"] * 98]
    assert (service.completed[0]["session_id"], service.creates < 9) == ("sess_0", True)


def test_numpy_values_are_sent_exactly_or_refused(service):
    values = [np.arange(2), np.datetime64("2026-03-01T08:00", "ns"), np.bool_(True)]
    with qd.Client() as client:
        client.create(questions=Review, state={"a": values})
        with pytest.raises(qd.InvalidRequestError, match="no JSON form"):
            client.create(questions=Review, state={"a": np.longdouble(1)})
    assert service.completed[0]["state"] == {"a": [[0, 1], "2026-03-01T08:00:00.000000000", True]}


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        (["a"], {"run_id": ""}),
        (["a"], {"client": None}),
        (["resolved"], {}),
        (["a"], {"id_column": "b"}),
        (["session_id", "a"], {"state_columns": ["a"]}),
    ],
)
def test_mistakes_raise_before_any_task(columns, options):
    with pytest.raises(qd.InvalidRequestError):
        scored(pd.DataFrame([["sess_1"] * len(columns)], columns=columns), **options)


def test_a_killed_worker_loses_and_repeats_no_row(service):
    service.latency = 0.2
    frame = dd.from_pandas(pd.DataFrame({"id": range(240), "n": range(240)}), npartitions=4)
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    # The scheduler serves HTTP even with the dashboard off, so that too is kept on loopback.
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as dask:
        dask.run(scored, pd.DataFrame(columns=["n"]))  # So that both are ready to start at once.
        victim = min(dask.run(os.getpid).values())
        future = dask.compute(scored(frame))
        block_until(lambda: service.evaluations > 70)
        os.kill(victim, signal.SIGKILL)
        result = future.result(timeout=120)
    assert list(result.decision_status) == ["completed"] * 240
    assert list(completions(service).values()) == [1] * 240
    assert service.creates > 240


def test_a_client_that_cannot_be_pickled_works_on_threads(service):
    frame = dd.from_pandas(pd.DataFrame({"n": range(4)}), npartitions=2)
    lock = threading.Lock()

    def closure():
        with lock:
            return service.client()

    for client in service.client, closure:
        assert list(scored(frame, client=client).compute().decision_status) == ["completed"] * 4
    assert service.evaluations == 4


def test_a_token_shows_nowhere_in_the_graph():
    frame = dd.from_pandas(pd.DataFrame({"n": range(4)}), npartitions=2)
    result = scored(frame, client=partial(qd.AsyncClient, token="secret-token"))
    expression = result.optimize().expr
    shown = [
        result,
        result.expr,
        result.expr.tree_repr(),
        expression.tree_repr(),
        dict(result.dask),
    ]
    assert "secret-token" not in repr(shown)


@pytest.mark.parametrize("cell", [["a", "b"], {"a": "b\nc"}, [1, 2], [{"a": date(2026, 1, 2)}]])
def test_lists_and_dicts_that_dask_turned_into_text_are_refused(service, cell):
    frame = dd.from_pandas(pd.DataFrame({"tags": [None, cell], "text": ["a", "b"]}))
    with pytest.raises(qd.InvalidRequestError, match=r"'tags'.*dataframe\.convert-string"):
        scored(frame)
    assert service.creates == 0
    scored(frame, state_columns=["text"]).compute()  # It is not sent, so it does no harm.


def test_lists_stay_lists_without_the_conversion_and_text_in_brackets_is_text(service):
    texts = ["[deleted]", '["a", "b"]', '{"a": 1}']
    scored(dd.from_pandas(pd.DataFrame({"text": texts}))).compute()
    with dask.config.set({"dataframe.convert-string": False}):
        scored(dd.from_pandas(pd.DataFrame({"tags": [["a", "b"]]}))).compute()
    assert service.completed[-1]["state"] == {"tags": ["a", "b"]}


def test_dask_and_pandas_use_the_same_keys(service):
    frame = pd.DataFrame({"id": [1.0, 2.5], "text": ["a", "b"]})
    from_dask = scored(dd.from_pandas(frame, npartitions=2)).compute()
    from_pandas = score_pandas(frame, questions=Review, run_id="night-1")
    assert list(from_dask.decision_id) == list(from_pandas.decision_id)
    assert service.evaluations == 2


def test_the_pandas_function_points_a_dask_frame_here():
    with pytest.raises(qd.InvalidRequestError, match=r"integrations\.dask"):
        score_pandas(dd.from_pandas(pd.DataFrame({"n": [1]})), questions=Review, run_id="a")


def test_a_nested_field_must_be_in_some_partition(service):
    rows = pd.DataFrame({"q": ["a", "b", "c"], "m": [{}, None, {"reply": "x"}]})
    with dask.config.set({"dataframe.convert-string": False}):
        frame = dd.from_pandas(rows, npartitions=3)
        with pytest.raises(qd.InvalidRequestError, match=r"there is no 'm\.repyl'"):
            scored(frame, state_columns=["q", "m.reply", "m.repyl"])
        assert service.creates == 0
        result = scored(frame, state_columns=["q", "m.reply"]).compute()
        assert list(result.decision_status) == ["completed"] * 3
        assert scored(frame[frame.q == "z"], state_columns=["m.reply"]).compute().empty
    with pytest.raises(qd.InvalidRequestError, match="convert-string"):
        scored(dd.from_pandas(rows), state_columns=["q", "m.reply"])


def test_each_partition_is_read_once_for_the_check_and_nothing_is_sent(service):
    computed = []

    def partition(number):
        computed.append(number)
        return pd.DataFrame({"m": [{"reply": "x"}]})

    with dask.config.set({"dataframe.convert-string": False}):
        scored(dd.from_map(partition, range(3), meta={"m": object}), state_columns=["m.reply"])
    assert (computed, service.creates) == ([0, 1, 2], 0)


@pytest.mark.parametrize(
    ("use", "paid"),
    [
        (len, 0),
        (lambda frame: frame.n.sum().compute(), 0),
        (lambda frame: frame.head(2), 2),
        (lambda frame: frame[["id", "resolved"]].tail(3), 3),
        (lambda frame: frame.sample(frac=0.1, random_state=1).compute(), 4),
        (lambda frame: frame[frame.n % 8 == 0].compute(), 5),
        (lambda frame: frame[(frame.n < 5) | (frame.id == 39)][["id", "resolved"]].compute(), 6),
        (lambda frame: (rest := frame[frame.n > 9])[rest.n < 12].resolved.sum().compute(), 2),
        (lambda frame: frame[frame.n > 3].head(2), 2),
        (lambda frame: frame[frame.resolved].compute(), 40),
        (lambda frame: frame[frame.resolved & (frame.n > 3)].n.compute(), 40),
        (lambda frame: len(frame[frame.resolved]), 40),
    ],
)
def test_a_use_of_the_result_pays_only_for_the_answers_that_it_needs(service, use, paid):
    service.answers = lambda question, state: (
        state["n"] % 3 == 0 if question["name"] == "resolved" else 0.5
    )
    frame = dd.from_pandas(pd.DataFrame({"id": range(40), "n": range(40)}), npartitions=2)
    result = use(scored(frame))
    assert service.evaluations == paid
    assert str(result) == str(use(dd.from_pandas(scored(frame).compute(), npartitions=2)))
