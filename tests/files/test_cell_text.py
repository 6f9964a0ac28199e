"""A cell's text is a stored format, since keys come from it. None of these may ever change."""

import json
import subprocess
import sys
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from qoder_decisions import bulk

NOON = 1_772_366_400  # 2026-03-01T12:00:00Z
IN_A_WORKBOOK = [
    ("007", "007"),
    (" a\nb ", " a\nb "),
    (2.0, "2"),
    (-1.5, "-1.5"),
    (0.1 + 0.2, "0.3"),
    (1e-7, "1e-07"),
    (8800140633506421, "8800140633506421"),
    (1.23456789012345e18, "1234567890123450000"),
    (True, "true"),
    (date(2026, 3, 1), "2026-03-01"),
    (datetime(2026, 3, 1), "2026-03-01"),
    (datetime(2026, 3, 1, 8, 30, 5), "2026-03-01T08:30:05"),
    (datetime(2026, 3, 1, 8, 30, 5, 250_000), "2026-03-01T08:30:05.250000"),
    (time(9, 5), "09:05:00"),
    (timedelta(hours=26, seconds=5), "1 day, 2:00:05"),
    (None, ""),
]
IN_PARQUET = [
    (pa.int64(), 2**62, 2**62),
    (pa.bool_(), True, True),
    (pa.float64(), 0.1, 0.1),
    (pa.float64(), float("nan"), None),
    (pa.float32(), 0.1, 0.1),
    (pa.float32(), 16_777_216.0, 16_777_216.0),
    (pa.decimal128(10, 2), Decimal("1.50"), "1.50"),
    (pa.decimal128(38, 10), Decimal(0), "0.0000000000"),
    (pa.binary(), "退款".encode(), "退款"),
    (pa.uuid(), UUID(int=2**127).bytes, "80000000-0000-0000-0000-000000000000"),
    (pa.dictionary(pa.int8(), pa.string()), "a", "a"),
    (pa.date32(), 20_513, "2026-03-01"),
    (pa.date32(), 3_000_000, "1970-01-01 +3000000 days"),
    (pa.time32("ms"), 1500, "00:00:01.500000"),
    (pa.time64("ns"), 1_000_001_999, "00:00:01.000001"),
    (pa.timestamp("ms"), NOON * 1000, "2026-03-01T12:00:00"),
    (pa.timestamp("ns"), NOON * 10**9 + 1000, "2026-03-01T12:00:00.000001"),
    (pa.timestamp("ns", "UTC"), NOON * 10**9 + 5, "2026-03-01T12:00:00.000000005+00:00"),
    (pa.timestamp("us", "Asia/Shanghai"), NOON * 10**6, "2026-03-01T20:00:00+08:00"),
    (pa.timestamp("us", "-03:30"), NOON * 10**6, "2026-03-01T08:30:00-03:30"),
    (pa.timestamp("ms", "Asia/Shanghai"), 253_402_300_799_000, "9999-12-31T23:59:59+00:00"),
    (pa.timestamp("us"), 2**63 - 1, "1970-01-01 +9223372036854775807 us"),
    (pa.duration("us"), 90_061 * 10**6, "1 day, 1:01:01"),
    (pa.duration("ns"), 1_500_000_000, "0 days 00:00:01.500000"),
    (pa.duration("ns"), -1, "-1 days +23:59:59.999999999"),
    (pa.list_(pa.timestamp("ns")), [1, None], ["1970-01-01T00:00:00.000000001", None]),
    (pa.large_list(pa.float32()), [0.7], [0.7]),
    (pa.list_(pa.date32(), 1), [0], ["1970-01-01"]),
    (
        pa.struct({"a": pa.map_(pa.string(), pa.date32())}),
        {"a": [("b", 0)]},
        {"a": {"b": "1970-01-01"}},
    ),
    (pa.map_(pa.int8(), pa.string()), [(1, "a")], [[1, "a"]]),
    (pa.map_(pa.int8(), pa.string()), [], []),
    (pa.map_(pa.string(), pa.string()), [], {}),
    (
        pa.list_(pa.struct({"a": pa.null(), "b": pa.date32()})),
        [{"a": None, "b": 0}] * 3,
        [{"a": None, "b": "1970-01-01"}] * 3,
    ),
]
READ = """
import json, sys
if sys.argv[2] == "without":
    class NoPandas:
        def find_spec(name, *_):
            if name == "pandas":
                raise ModuleNotFoundError(name)
    sys.meta_path.insert(0, NoPandas)
from qoder_decisions import bulk
print(json.dumps([list(item.state.values()) for item in bulk.read_items(sys.argv[1])]))
"""


def test_in_a_workbook(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["id", "cell"])
    for number, (value, _) in enumerate(IN_A_WORKBOOK):
        book.active.append([number, value])
    book.save(path := tmp_path / "a.xlsx")
    found = [item.state["cell"] for item in bulk.read_items(path)]
    assert found == [text for _, text in IN_A_WORKBOOK]


@pytest.mark.parametrize("pandas", ["with", "without"])
def test_in_parquet(tmp_path, pandas):
    columns = [pa.array([value] * 20, kind) for kind, value, _ in IN_PARQUET]
    names = [f"c{number}" for number in range(len(columns))]
    pq.write_table(pa.table(columns, names), path := tmp_path / "a.parquet")
    output = subprocess.check_output([sys.executable, "-c", READ, path, pandas])
    assert json.loads(output) == [[text for *_, text in IN_PARQUET]] * 20
