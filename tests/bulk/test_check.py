"""Whatever is given is obeyed or refused, from a file, a list or a stream alike."""

import json
import os
import shutil
import sqlite3
import stat
from datetime import date

import pytest

import qoder_decisions as qd
from qoder_decisions import bulk
from qoder_decisions.bulk import InputError, Item

from ..support import DONE, ROOT, Review, items

pytestmark = pytest.mark.usefixtures("unpaced")

SESSION = {
    "id": "sess_1",
    "type": "session",
    "status": "idle",
    "title": "Refund",
    "config": {"environment_variables": {"KEY": "the-secret"}},
}
BASE64 = "QUJDQUJDQUJD"
WITH_MEDIA = [
    {
        "role": "user",
        "content": [{"type": "image_url", "image_url": {"url": f"data:a/b;base64,{BASE64}"}}],
    },
    {"role": "user", "content": [{"type": "image", "source": {"type": "base64", "data": BASE64}}]},
    {"role": "user", "content": [{"type": "image", "base64": BASE64}]},
    {"role": "user", "content": [{"type": "input_audio", "input_audio": {"data": BASE64}}]},
    {"role": "user", "content": [{"image": {"source": {"bytes": BASE64}}}]},
    {"role": "user", "parts": [{"inlineData": {"data": BASE64}}]},
    {"role": "user", "content": "Look.", "images": [BASE64]},
    {"part_kind": "user-prompt", "content": [{"kind": "binary", "data": BASE64}]},
]


@pytest.fixture
def rows(tmp_path):
    def rows(*values, name="in.jsonl", **options):
        (tmp_path / name).write_text("\n".join(map(json.dumps, values)), "utf-8")
        return bulk.read_items(tmp_path / name, **options)

    return rows


@pytest.fixture(params=["a job", "a job from a list", "a stream", "a lazy stream"])
def score(request, client, run, job):
    """Score an input in one of the ways, and return each item's status."""

    async def score(source):
        if "job" in request.param:
            await run(list(source) if "list" in request.param else source)
            return [result.status for result in bulk.read_results(job)]
        source = iter(source) if "lazy" in request.param else source
        async with bulk.stream(client, source, questions=Review) as outcomes:
            return [outcome.status async for outcome in outcomes]

    return score


@pytest.mark.parametrize(
    "name",
    ["label", "Gold", "expected", "target", "reward", "scores", "resolved", "expected_output"],
)
async def test_right_answers_are_sent_only_if_they_are_named(emulator, rows, score, name):
    row = {"text": "a", "vars": {"question": "b", name: "c"}}
    with pytest.raises(InputError, match=f"vars.{name} may hold.*columns text,vars.question "):
        await score(rows(row))
    with pytest.raises(InputError, match=f"line 1: {name} may hold"):
        await score(rows({"text": "a", name: "c"}))
    assert emulator.creates == 0
    assert await score(rows(row, state_columns=["vars"])) == ["completed"]


async def test_other_names_and_a_programs_own_state_are_meant(rows, score):
    row = dict.fromkeys(["shipping_label", "target_audience", "score", "labels", "unexpected"], "a")
    assert await score([*rows(row), {"text": "a", "label": "b"}]) == ["completed"] * 2


async def test_a_column_that_a_job_has_sent_is_meant(rows, run):
    await run([Item("1", state={"text": "a", "label": "b"})])
    assert (await run(rows({"id": 1, "text": "a", "label": "b"}))).due == 0
    with pytest.raises(InputError, match="line 2: gold may hold"):
        await run(rows({"text": "a", "label": "b"}, {"text": "a", "gold": "b"}))


@pytest.mark.parametrize(
    "cell", [" ", None, [], {"a": ""}, "#N/A", "a [cut: too long for Excel]", *WITH_MEDIA]
)
async def test_a_row_with_nothing_to_judge_fails_alone(emulator, rows, run, score, cell):
    with pytest.raises(InputError, match=r"No row has anything to judge.*line 1"):
        await run(rows({"text": cell}))
    statuses = await score(rows({"text": cell}, {"text": 0}))
    assert (sorted(statuses), emulator.creates) == (["completed", "failed"], 1)


async def test_a_link_to_an_image_is_text(rows, score):
    block = {"type": "image_url", "image_url": {"url": "https://example.com/a.png"}}
    assert await score(rows([{"role": "user", "content": [block]}])) == ["completed"]


async def test_a_blank_session_id_fails_alone(rows, score):
    statuses = await score(rows({"session_id": "sess_1"}, {"session_id": None}))
    assert sorted(statuses) == ["completed", "failed"]


@pytest.mark.parametrize("form", ["record", "id", "line", "page"])
async def test_a_sessions_record_is_judged_as_the_session(emulator, rows, score, job, form):
    source = {
        "record": lambda: [SESSION],
        "id": lambda: [{"session_id": "sess_1"}],
        "line": lambda: rows(SESSION),
        "page": lambda: rows({"data": [SESSION], "has_more": False}, name="in.json"),
    }[form]()
    assert await score(source) == ["completed"]
    assert [body.get("session_id") for body in emulator.completed] == ["sess_1"]
    assert not job.exists() or b"the-secret" not in job.read_bytes()


@pytest.mark.parametrize("state", [SESSION, {"data": [SESSION]}, qd.Session("any")])
async def test_a_sessions_record_is_no_state(emulator, client, state):
    with pytest.raises(qd.InvalidRequestError, match="give its id as session_id"):
        await client.create(questions=[DONE], state=state)
    assert emulator.creates == 0


@pytest.mark.parametrize(
    "secrets",
    [
        {"config.environment_variables.KEY": "the-secret"},
        {"config_environment_variables_KEY": "the-secret"},
        {"config/environmentVariables/KEY": "the-secret"},
        {"settings": str(SESSION["config"])},
    ],
)
async def test_a_flattened_record_leaks_no_secret(emulator, rows, run, job, secrets):
    row = {"id": "sess_1", "text": "a", **secrets}
    for source in [
        lambda: [row],
        lambda: rows(row, state_columns=["text"]),
        lambda: rows(row, state_columns=["text", *secrets]),
        lambda: rows({"session_id": "sess_1", **secrets}),
    ]:
        with pytest.raises(InputError, match=r"secrets|Session's"):
            await run(source())
    assert (emulator.creates, job.exists()) == (0, False)


async def test_rows_with_the_ids_of_sessions_are_text_only_if_that_is_meant(rows, run, score):
    row = {"id": "sess_1", "title": "Refund"}
    with pytest.raises(InputError, match=r"rename that column to session_id.*--state-columns"):
        await score(rows(row))
    assert await score(rows(row, state_columns=["title"])) == ["completed"]
    await run(list(rows(row, state_columns=["title"])))
    assert (await run(list(rows(row)))).due == 0


async def test_a_sessions_secrets_are_no_extra_column(rows, run, job):
    with pytest.raises(InputError, match="secrets"):
        await run(rows({"session_id": "sess_1", "config": SESSION["config"]}))
    assert not job.exists()


async def test_an_empty_input_leaves_the_job_as_it_is(run, job):
    await run(items(2))
    (source := job.with_name("in.csv")).write_text("id,text\n", "utf-8")
    for empty in [], bulk.read_items(source):
        with pytest.raises(InputError, match="has no rows"):
            await run(empty)
    assert bulk.summarize(job).coverage.completed == 2


@pytest.mark.parametrize("name", ["state_columns", "id_column", "sheet", "encoding"])
def test_an_empty_option_is_not_the_default(rows, name):
    with pytest.raises(qd.InvalidRequestError, match=f"{name} is empty"):
        rows({"text": "a"}, **{name: ""})


async def test_an_empty_value_never_bills_another_account_or_replays(client, monkeypatch):
    with pytest.raises(qd.ConfigurationError, match="would pay"):
        client.with_options(token=None)
    with pytest.raises(qd.InvalidRequestError, match="run_id"):
        await bulk.stream(client, [], questions=Review, run_id="").__aenter__()
    monkeypatch.setenv("QODER_ACCESS_TOKEN", "")
    monkeypatch.setenv("QODER_PAT", "another account")
    with pytest.raises(qd.AuthenticationError, match="no token"):
        await qd.AsyncClient().retrieve("dec_1")
    monkeypatch.setenv("QODER_FORWARD_BASE_URL", "")
    with pytest.raises(qd.ConfigurationError, match="is empty"):
        qd.AsyncClient()


async def test_a_run_id_that_the_job_was_made_without_is_refused(run):
    for run_id in "a", "a", None:
        await run(items(1), run_id=run_id)
    with pytest.raises(bulk.JobError, match="another one than 'b'"):
        await run(items(1), run_id="b")


async def test_several_columns_make_an_id_and_the_refusal_offers_them(rows, run, job):
    runs = [{"id": 1, "reply": text, "epoch": n} for n, text in enumerate(["Yes", "No"])]
    with pytest.raises(InputError, match="--id-column id,epoch"):
        await run(rows(*runs))
    await run(rows(*runs, id_column=["id", "epoch"]))
    assert [(r.id, r.columns["epoch"]) for r in bulk.read_results(job)] == [("1/0", 0), ("1/1", 1)]


def test_rows_deeper_in_a_json_file(rows):
    inner = [{"text": "a"}, {"text": "b"}]
    file = {"v": 1, "results": {"prompts": [{"n": 1}], "rows": inner}}
    with pytest.raises(InputError, match=r"--sheet results\.rows"):
        list(rows(file, name="in.json"))
    assert [item.state for item in rows(file, name="in.json", sheet="results.rows")] == inner
    file = {"runs": [{"rows": []}, {"rows": inner}]}
    assert [item.state for item in rows(file, name="in.json", sheet="runs[-1].rows")] == inner
    with pytest.raises(InputError, match="no array of objects"):
        list(rows(file, name="in.json", sheet="runs.0.other"))


def test_a_path_may_have_brackets_and_lead_into_json_text(rows):
    row = {"choices": [{"text": "a"}], "output": '{"answer": "b"}'}
    [item] = rows(row, state_columns=["choices[0].text", "output.answer"])
    assert item.state == {"choices.0.text": "a", "output.answer": "b"}


@pytest.mark.parametrize(
    "chat",
    [
        [{"from": "human", "value": "a"}, {"from": "gpt", "value": "b"}],
        [{"type": "user", "message": {"role": "user", "content": "a"}}] * 2,
        [{"type": "human", "content": "a"}, {"type": "ai", "content": "b"}],
        [{"role": "user", "content": "a"}, {"type": "function_call", "name": "b"}],
    ],
)
def test_a_chat_of_any_known_format_is_one_row(rows, chat):
    for file in rows({"log": chat}, name="a.json"), rows(chat), rows([chat], name="b.json"):
        assert [list(item.state.values()) for item in file] == [[chat]]


def test_rows_that_only_look_like_messages_stay_rows(rows):
    for row in {"from": "Berlin", "value": 3}, {"type": "phone_call", "text": "a"}:
        assert len(list(rows({"data": [row, row]}, name="a.json"))) == 2


def test_half_an_emoji_is_replaced_on_request(rows):
    [item] = rows({"text": "Thanks \ud83d"}, strip_control=True)
    assert item.state == {"text": "Thanks \ufffd"}


def test_a_given_encoding_is_obeyed_and_a_files_name_is_kept(tmp_path):
    (path := tmp_path / "sales--format.csv").write_text("id,text\n1,a\n", "utf-16")
    with pytest.raises(InputError, match=r"sales--format\.csv, line 1: the text is not utf-8"):
        list(bulk.read_items(path, encoding="utf-8"))


@pytest.mark.skipif(os.name == "nt", reason="Windows has no modes.")
async def test_only_its_owner_can_read_a_job_or_the_files_beside_it(run, job):
    modes = {}

    def look(status):
        modes.update(
            {path.name: stat.S_IMODE(path.stat().st_mode) for path in job.parent.iterdir()}
        )

    await run(items(1), on_progress=look)
    assert modes == {f"test.job{end}": 0o600 for end in ("", "-wal", "-shm", "-lock")}


async def test_an_old_sqlite_is_named(run, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 31, 1))
    with pytest.raises(bulk.JobError, match=r"need SQLite 3\.33"):
        await run(items(1))


def test_retention_also_removes_answers_that_have_no_time(tmp_path):
    os.utime(job := shutil.copy(ROOT / "tests/data/v1.job", tmp_path), (1.7e9, 1.7e9))
    assert bulk.forget(job, until=date(2023, 1, 1)) == 0
    assert bulk.forget(job, until=date(2026, 6, 1)) == 5


@pytest.mark.parametrize("text", ["See ENVIRONMENT_VARIABLES.md", "Set environment_variables=1"])
async def test_a_mention_of_the_secrets_is_none(rows, score, text):
    row = {"id": "sess_1", "text": text, "title": text}
    assert await score(rows(row, state_columns=["text"])) == ["completed"]


async def test_no_title_of_a_listed_session_stops_a_run(emulator, client, run):
    emulator.add_session("sess_2", ["Help."], title="'environment_variables': {} fails")
    assert (await run(client.list_sessions())).completed == 1
