"""Files that the jobs of format 1 read in another way. Each has the ids and states they got."""

import asyncio
import json
from pathlib import Path

import pytest

import qoder_decisions as qd
from qoder_decisions import bulk

from ..job_files import edit_job

FILES = {
    "index.csv": (
        "Unnamed: 0,a\n0,b\n",
        {"8f07397aa4cc737aaeead371": {"Unnamed: 0": "0", "a": "b"}},
    ),
    "line-ends.csv": ('id,a\r\n1,"b\r\nc"\r\n', {"1": {"a": "b\nc"}}),
    "totals.csv": ("id,n\n1,2\nTotal,2\n", {"1": {"n": "2"}, "Total": {"n": "2"}}),
    "no-header.csv": (
        "A-1,late\nA-2,lost\n",
        {"39d765491a86a9ec5a1f5d1a": {"A-1": "A-2", "late": "lost"}},
    ),
    "code.csv": (",a,b\n0,ID,c\n1,TH,d\n", {"TH": {"0": "1", "c": "d"}}),
    "quotes.tsv": ('id\ta\n1\t"b\n2\tc"\n', {"1": {"a": "b\n2\tc"}}),
    "wrapped.json": ('{"id": 1, "rows": [{"a": 2}]}', {"1": {"rows": [{"a": 2}]}}),
    "nan.jsonl": ('{"id": NaN, "a": 1}', {"nan": {"a": 1}}),
    "app.jsonl": ('{"sessionId": "web-7", "a": 1}', {"web-7": None}),
    "chinese.txt": ("谢谢。\n", {"谢谢。": None}),
    "no-suffix": ('{"a": 1}\n{"a": 2}\n', {"f9e03eb25e05a16c2e550878": {'{"a": 1}': '{"a": 2}'}}),
}


@pytest.mark.parametrize("name", FILES)
def test_a_resume_sends_nothing(service, cli, name):
    text, states = FILES[name]
    Path(name).write_bytes(text.encode())
    items = []
    for item_id, state in states.items():
        if state is None:
            service.add_session(item_id)
            items.append(bulk.Item(item_id, session_id=item_id))
        else:
            items.append(bulk.Item(item_id, state=state))
    score(items)
    if state:
        edit_job("a.job", f"UPDATE job SET state_columns = '{json.dumps(list(state))}'")
    assert cli(f"score {name} --rubric rubric.json --job a.job").code in (0, 2)
    assert service.creates == len(states)


def test_a_resume_from_filtered_items_sends_nothing(service, cli):
    text, states = FILES["index.csv"]
    Path("a.csv").write_text(text, "utf-8")
    score([bulk.Item(item_id, state=state) for item_id, state in states.items()])
    assert score(item for item in bulk.read_items("a.csv") if item.state).completed == 1
    assert service.creates == 1


def score(items):
    async def run():
        async with qd.AsyncClient() as client:
            return await bulk.run_job(client, items, questions=rubric, job="a.job")

    rubric = qd.Rubric.from_file("rubric.json")
    return asyncio.run(run())
