import io
import sys
from datetime import date
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from qoder_decisions import bulk
from qoder_decisions.bulk import InputError, Item

from ..bulk.test_limits import refusal


@pytest.fixture
def parquet(tmp_path):
    def parquet(columns, **options):
        pq.write_table(pa.table(columns), tmp_path / "a.parquet", **options)
        return tmp_path / "a.parquet"

    return parquet


def test_values_keep_their_shape(parquet):
    meta = {"tags": ["a"], "day": date(2026, 3, 1), "n": float("nan")}
    path = parquet({"id": [Decimal("1.50")], "meta": [meta], "ok": [True]})
    state = {"meta": {"tags": ["a"], "day": "2026-03-01", "n": None}, "ok": True}
    assert list(bulk.read_items(path)) == [Item("1.50", state=state)]
    [item] = bulk.read_items(path, state_columns=["meta.tags"])
    assert item.state == {"meta.tags": ["a"]}


def test_pandas_index_is_left_out_and_a_pipe_is_read(tmp_path, monkeypatch):
    table = pa.table({"text": ["a", "b", "c"], "__index_level_0__": [5, 1, 2]})
    pq.write_table(table, tmp_path / "a.parquet")
    data = (tmp_path / "a.parquet").read_bytes()
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(data)))
    (tmp_path / "a.csv").write_text("text\na\nb\nc\n", "utf-8")
    assert list(bulk.read_items("-")) == list(bulk.read_items(tmp_path / "a.csv"))


def test_a_broken_file(parquet):
    path = parquet(pa.table([[1], [2]], names=["a", "a"]))
    with pytest.raises(InputError, match="'a' appears twice"):
        bulk.read_items(path)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(InputError, match="cannot be read as Parquet"):
        bulk.read_items(path)


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces the cap.")
@pytest.mark.parametrize(("rows", "said"), [(1, "row 1: the row is longer"), (25, "200 times")])
def test_a_small_file_that_would_fill_the_memory(parquet, rows, said):
    path = parquet(
        {"a": ["x" * (100_000_000 // rows)] * rows}, compression="zstd", use_dictionary=False
    )
    assert said in refusal(f"bulk.read_items({str(path)!r})", setup="import pyarrow.parquet")


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces the cap.")
def test_one_huge_text_that_many_rows_share(parquet):
    texts = pa.DictionaryArray.from_arrays([0] * 1000, ["x" * (12 << 20)])
    path = parquet({"a": texts}, compression="zstd", store_schema=False)
    setup = f"import pyarrow.parquet as pq; pq.read_table({str(path)!r}, columns=[])"
    assert "row 1: the row is longer" in refusal(f"bulk.read_items({str(path)!r})", setup)


def test_one_long_row_among_short_ones(parquet):
    with pytest.raises(InputError, match="row 2: the row is longer"):
        list(bulk.read_items(parquet({"a": ["x", "x" * (9 << 20), "x"]})))


async def test_an_export_has_typed_columns_and_reads_back(emulator, run, job):
    emulator.answers = {"resolved": True, "completion": 1}
    first = {"whole": 1, "real": 1, "mixed": 1, "huge": 2**70, "list": [1], "none": None}
    second = {"real": 0.5, "mixed": "\ud800"}
    rows = [
        Item("1", state={"text": "=1"}, columns=first),
        Item("2", state={"text": "007"}, columns=second),
    ]
    await run(rows)
    bulk.export(job, out := job.with_name("out.parquet"), with_state=True)
    columns = pq.read_table(out).to_pydict()
    assert list(columns)[:5] == ["id", "status", "resolved", "completion", "text"]
    assert columns == columns | {
        "resolved": [True, True],
        "completion": [1.0, 1.0],
        "text": ["=1", "007"],
        "whole": [1, None],
        "real": [1.0, 0.5],
        "mixed": ["1", "\\ud800"],
        "huge": [str(2**70), None],
        "list": ["[1]", None],
        "none": [None, None],
    }
    status = await run(bulk.read_items(out, state_columns=["text"]))
    assert (status.completed, emulator.creates) == (2, 2)


@pytest.mark.parametrize(("count", "groups"), [(0, 0), (12, 2)])
async def test_an_export_is_written_a_group_at_a_time(run, job, count, groups):
    await run(
        [Item(str(n), state={"a": "x" * 900_000}) for n in range(count)], limit=0, keep_earlier=True
    )
    bulk.export(job, out := job.with_name("out.parquet"), with_state=True)
    metadata = pq.read_metadata(out)
    assert (metadata.num_rows, metadata.num_row_groups) == (count, groups)
