"""Chats, and text files as other programs leave them."""

import json
import os

import pytest

from qoder_decisions import bulk
from qoder_decisions.bulk import InputError, Item

from ..job_files import write_sheet
from ..support import items

pytestmark = pytest.mark.usefixtures("unpaced")


def chat(*texts):
    return [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(texts)]


@pytest.fixture
def states(tmp_path):
    def states(name, *parts, saved_as="utf-8", **options):
        lines = [part if isinstance(part, str) else json.dumps(part) for part in parts]
        (tmp_path / name).write_text("\n".join(lines), saved_as)
        return [item.state for item in bulk.read_items(tmp_path / name, **options)]

    return states


def test_minus_one_is_the_last_message_of_each_row(states):
    rows = {"messages": chat("a", "b", "c", "d")}, {"messages": chat("e")}
    found = states("a.jsonl", *rows, state_columns=["messages.-1.content", "messages.1.content"])
    assert [list(state.values()) for state in found] == [["d", "b"], ["e"]]


@pytest.mark.parametrize(
    ("name", "parts", "rows"),
    [
        ("a.json", [json.dumps({"id": 1, "messages": chat("a", "b")}, indent=2)], 1),
        ("a.json", [{"messages": chat("a", "b")}], 1),
        ("a.jsonl", [chat("a", "b")], 1),
        ("a.jsonl", [chat("a", "b")] * 2, 2),
        ("a.json", [[chat("a", "b")] * 2], 2),
    ],
)
def test_a_chat_is_one_row(states, name, parts, rows):
    assert states(name, *parts) == [{"messages": chat("a", "b")}] * rows


def test_messages_are_rows_if_that_is_asked_for(states):
    whole = {"messages": chat("a", "b")}
    assert states("a.json", whole, sheet="messages") == chat("a", "b")
    assert states("a.json", whole, state_columns="content") == [{"content": t} for t in "ab"]
    assert states("a.json", {"messages": [{"a": 1}, {"a": 2}]}) == [{"a": 1}, {"a": 2}]
    staff = [{"role": "nurse", "content": "a"}, {"role": "user", "content": "b"}]
    assert states("a.json", {"data": staff}) == states("a.jsonl", staff) == staff
    with_ids = [message | {"id": number} for number, message in enumerate(chat("a", "b"))]
    assert states("a.json", {"data": with_ids}) == chat("a", "b")


@pytest.mark.parametrize("encoding", ["utf-16", "utf-32", "utf-8-sig"])
def test_a_byte_order_mark_tells_the_encoding(states, encoding):
    assert states("a.txt", "id\t回答", "1\t两天。", saved_as=encoding) == [{"回答": "两天。"}]


def test_files_that_were_joined(states):
    assert states("a.jsonl", '\ufeff{"a": 1}', '\ufeff{"a": 2}') == [{"a": 1}, {"a": 2}]
    with pytest.raises(InputError, match=r"line 3: .* the header again.*all_rows=True"):
        states("a.csv", *['\ufeff"id",a', "1,b"] * 2)


def test_a_python_caller_is_told_of_arguments(states):
    with pytest.raises(InputError, match=r"--header 0 \(header=0\) if there is no header"):
        states("a.csv", "A-9,late", "A-10,lost")


def test_a_full_width_comma_is_named_unless_a_column_has_it(states):
    with pytest.raises(InputError, match="full-width"):
        states("a.csv", "id,问题,回答", "1,a,b", state_columns="问题，回答")
    assert states("a.csv", "id,问题，回答", "1,a", state_columns="问题，回答") == [
        {"问题，回答": "a"}
    ]


@pytest.mark.parametrize("spoilt", ["1-Jan", "Jan-01", "2026/1/1", "1月1日", "8800140633506420"])
async def test_an_id_that_a_spreadsheet_has_changed(run, job, spoilt):
    await run([Item(name, state={"a": 1}) for name in ("1-1", "8800140633506421")])
    sheet = write_sheet(job.with_name("sheet.csv"), [{"id": spoilt, "resolved": "yes"}])
    with pytest.raises(InputError, match=r"A spreadsheet may have changed it.*\.xlsx"):
        bulk.summarize(job, labels=sheet)


async def test_another_name_of_the_input_is_not_replaced(run, job):
    (source := job.with_name("keep.csv")).write_text("id,a\n1,b\n", "utf-8")
    if not (other := job.with_name("Keep.csv")).exists():  # This disk minds letter case.
        os.link(source, other)
    await run(bulk.read_items(source))
    with pytest.raises(bulk.JobError, match="would destroy"):
        bulk.export(job, other)


async def test_a_jobs_name_may_hold_any_signs(run, tmp_path):
    await run(items(1), job=(job := tmp_path / "a #1 50% 退款.job"))
    assert bulk.summarize(job).coverage.completed == 1
