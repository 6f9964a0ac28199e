import gzip
import io
import json
import os
import threading

import pytest

from qoder_decisions import bulk

ROWS = [{"id": str(number), "text": f"Row {number} " * 40} for number in range(4000)]
TABLE = "id,text\n" + "".join(f"{row['id']},{row['text']}\n" for row in ROWS)
LINES = "\n".join(map(json.dumps, ROWS))
ITEMS = [bulk.Item(row["id"], state={"text": row["text"]}) for row in ROWS]


@pytest.fixture
def pipe(monkeypatch):
    def pipe(data):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(data)))

    return pipe


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("text", [TABLE, LINES, json.dumps(ROWS)], ids=["table", "lines", "array"])
def test_standard_input_gives_every_row_every_time(pipe, text, pack):
    pipe(pack(text.encode()))
    items = bulk.read_items("-")
    assert items.description.startswith("Reading standard input as")
    assert list(items) == list(items) == ITEMS


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="Windows has no FIFOs.")
def test_a_fifo_is_opened_once(tmp_path):
    os.mkfifo(fifo := tmp_path / "rows")
    writer = threading.Thread(target=fifo.write_text, args=[TABLE], daemon=True)
    writer.start()
    assert list(bulk.read_items(fifo)) == ITEMS
    writer.join()


def test_standard_input_is_closed(monkeypatch):
    monkeypatch.setattr("sys.stdin", None)
    with pytest.raises(bulk.InputError, match="standard input cannot be read"):
        bulk.read_items("-")


async def test_the_same_rows_again_send_nothing(pipe, run, emulator, unpaced):
    for data in b"id,text\n1,a\n2,b\n", b'{"id": 1, "text": "a"}\n{"id": 2, "text": "b"}':
        pipe(data)
        status = await run(bulk.read_items("-", state_columns=["text"]))
        assert (status.completed, emulator.creates) == (2, 2)
