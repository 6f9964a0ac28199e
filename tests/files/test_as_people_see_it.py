"""Workbooks and Parquet files whose stored values are not what their owners see."""

import json
from datetime import datetime
from decimal import Decimal
from zipfile import ZipFile

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from qoder_decisions import bulk
from qoder_decisions.bulk import InputError
from qoder_decisions.bulk._input.cell_text import of_timestamp

from ..support import items
from .test_excel import SHEET, replace_parts, sheet_of


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.xlsx"


def save(path, rows, *, merged=(), hidden=(), **other_sheets):
    book = openpyxl.Workbook()
    for sheet, table in [(book.active, rows)] + [
        (book.create_sheet(n), t) for n, t in other_sheets.items()
    ]:
        for row in table:
            sheet.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    for number in hidden:
        book.active.row_dimensions[number].hidden = True
    book.save(path)
    return path


def cells(path, **options):
    return [[item.id, *item.state.values()] for item in bulk.read_items(path, **options)]


@pytest.mark.parametrize("margin", [0, 2])
def test_each_row_of_a_merged_range_has_its_value(path, margin):
    rows = [["May"], [], ["id", "Chat"], [None, "asks", "gets"], [1, "a", "b"], [2, None, "c"], []]
    a, b, c = "ABCDE"[margin : margin + 3]
    merged = [f"{a}1:{c}2", f"{a}3:{a}4", f"{b}3:{c}3", f"{b}5:{b}7"]
    save(path, [[None] * margin + row for row in rows], merged=merged)
    assert cells(path, header=4) == [["1", "a", "b"], ["2", "a", "c"]]


@pytest.mark.parametrize("margin", [0, 2])
def test_a_formula_with_no_value_is_refused_only_if_it_is_judged(path, margin):
    rows = [["id", "text", "long"], [1, "a", "=B2&B2"], [None, None, "=B3&B3"]]
    save(path, [[None] * margin + row for row in rows])
    assert cells(path, state_columns="text") == [["1", "a"]]
    with pytest.raises(InputError, match="row 2: long is a formula that was never calculated"):
        cells(path)


def test_a_column_of_nothing_but_such_formulas(path):
    with pytest.raises(InputError, match="row 2: text is a formula"):
        cells(save(path, [["text"], ["=1+1"]]))


@pytest.mark.parametrize("saved", [0, 2])
def test_a_writers_stand_in_is_no_value(path, saved):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["id", "text"])
        sheet.write(1, 0, 1)
        sheet.write_formula(1, 1, "=1+1", value=saved)
    if saved:
        assert cells(path) == [["1", "2"]]
    else:
        with pytest.raises(InputError, match="never calculated"):
            cells(path)


async def test_an_error_in_a_judged_cell_fails_its_row(path, run):
    save(path, [["id", "text", "n"], [1, "#DIV/0!", 1], [2, "a", "#REF!"]])
    status = await run(bulk.read_items(path, state_columns="text"))
    assert (status.failed, status.completed, status.evaluations) == (1, 1, 1)


def test_hidden_rows_are_read_only_if_that_is_asked_for(path):
    save(path, [["id", "text"], [1, "a"], [2, "b"]], hidden=[3, 9])
    with pytest.raises(InputError, match=r"row 3: the sheet hides this row.*--all-rows"):
        cells(path)
    assert cells(path, all_rows=True) == [["1", "a"], ["2", "b"]]


async def test_a_hidden_column_is_sent_only_if_it_is_named_or_the_job_has_it(path, run):
    book = openpyxl.load_workbook(save(path, [[None, "id", "note", "text"], [None, 1, "a", "b"]]))
    await run(bulk.read_items(path))
    book.active.column_dimensions["C"].hidden = True
    book.save(path)
    with pytest.raises(InputError, match=r"hides note.*--state-columns text"):
        cells(path)
    assert cells(path, state_columns=["note"]) == [["1", "a"]]
    assert (await run(bulk.read_items(path))).completed == 1


def test_sheets_with_one_header_need_a_choice(path):
    save(path, [["id", "text"], [1, "a"]], June=[["Text", "ID"], ["b", 2]])
    with pytest.raises(InputError, match=r"same header.*--sheet June"):
        cells(path)
    assert cells(path, sheet="June") == [["2", "b"]]


def test_a_chart_sheet_does_not_hide_a_formula_with_no_value(path):
    with xlsxwriter.Workbook(path) as book:
        sheet, chart = book.add_worksheet(), book.add_chart({"type": "bar"})
        sheet.write_column(0, 0, ["text", "=1+1"])
        chart.add_series({"values": "=Sheet1!$A$2:$A$2"})
        book.add_chartsheet().set_chart(chart)
    with pytest.raises(InputError, match="never calculated"):
        cells(path)


def test_a_sheet_is_measured_whatever_its_part_is_named(path):
    with ZipFile(save(path, [["a"]])) as book:
        links = book.read(name := "xl/_rels/workbook.xml.rels").decode()
    far = sheet_of('<row r="900000"><c r="XFD900000"><v>1</v></c></row>')
    replace_parts(path, {name: links.replace("sheet1.xml", "s.dat")})
    with ZipFile(path, "a") as book:
        book.writestr("xl/worksheets/s.dat", "".join(far))
    with pytest.raises(InputError, match="5,000,000 cells"):
        cells(path)


def test_one_text_that_fills_many_rows_is_refused(path, tmp_path, monkeypatch):
    monkeypatch.setattr("qoder_decisions.bulk._input.source._ALWAYS_UNPACKED", 1 << 20)
    rows = [["id", "text"], [0, "x" * 32_000], *([n] for n in range(1, 200))]
    pq.write_table(pa.table({"text": ["x" * 50_000] * 200}), parquet := tmp_path / "a.parquet")
    for file in save(path, rows, merged=["B2:B201"]), parquet:
        with pytest.raises(InputError, match="unpacks to more than"):
            cells(file)


@pytest.mark.parametrize(
    ("zone", "end"), [("+08", "08:00+08"), ("Z", "00:00+00"), ("utc", "00:00+00")]
)
def test_the_spellings_of_a_zone(zone, end):
    hour, offset = end.split("+")
    assert of_timestamp(0, "s", zone) == f"1970-01-01T{hour}:00+{offset}:00"


def test_a_folder_whose_files_are_not_its_rows(tmp_path):
    table = pa.table({"id": [1], "text": ["a"], "_source": ["web"]})
    pq.write_to_dataset(table, tmp_path, partition_cols=["_source"])
    assert cells(tmp_path) == [["1", "a", "web"]]
    (tmp_path / "_delta_log").mkdir()
    with pytest.raises(InputError, match="Delta"):
        cells(tmp_path)


async def test_labels_behind_a_sheet_of_notes(run, job, path):
    await run(items(2))
    save(path, [["Read this first."]], Labels=[["id", "resolved"], ["i0", "yes"], ["i1", "no"]])
    assert bulk.summarize(job, labels=path).questions["resolved"].labels.count == 2


def test_a_huge_number_in_a_time_format_is_named_with_its_row(path):
    book = openpyxl.Workbook()
    for row in ["id", "time"], [1, 1], [2, 1e13]:
        book.active.append(row)
    for number_format in "[h]:mm", "h:mm", "yyyy-mm-dd":
        book.active["B3"].number_format = number_format
        book.save(path)
        try:
            found = cells(path)[1]
        except InputError as error:
            found = str(error)
        assert found == ["2", "10000000000000"] or "row 3: a number is too large" in found


def test_a_sheet_with_no_stated_size_is_refused_before_it_is_parsed(path, monkeypatch):
    monkeypatch.setattr("qoder_decisions.bulk._input.excel_xml.MAX_CELLS", 5)
    replace_parts(save(path, []), {SHEET: sheet_of("<not xml <c><v>1</v></c>" * 6)})
    with pytest.raises(InputError, match="more than 5 cells"):
        cells(path)


async def test_labels_on_several_tabs_and_in_merged_cells(run, job, path):
    await run(items(4))
    first = [["id", "resolved"], ["i0", "yes"], ["i1", None]]
    later = [["Resolved", "note", "ID"], ["no", "Sure.", "i2"]]
    save(path, first, merged=["B2:B3"], Notes=[["resolved", "Say yes if so."]], Later=later)
    assert bulk.summarize(job, labels=path).questions["resolved"].labels.count == 3
    for label, said in ("=TRUE()", "never calculated"), ("#N/A", "holds an error"):
        save(path, first, Later=[["id", "resolved"], ["i2", label]])
        with pytest.raises(InputError, match=f"row 2 of 'Later': resolved .*{said}"):
            bulk.summarize(job, labels=path)


def test_ids_in_pandas_metadata_or_as_decimals(tmp_path):
    path = tmp_path / "a.parquet"
    for name, ids in ("id", ["3", "5"]), (None, None):
        index = f'{{"kind": "range", "name": {json.dumps(name)}, "start": 3, "stop": 7, "step": 2}}'
        metadata = {"pandas": f'{{"index_columns": [{index}]}}'}
        pq.write_table(pa.table({"text": ["a", "a"]}, metadata=metadata), path)
        found = [item_id for item_id, _ in cells(path)]
        assert found == (ids or [found[0]] * 2)
    pq.write_table(pa.table({"id": [Decimal("20.000")], "text": ["a"]}), path)
    assert cells(path) == [["20", "a"]]


def test_sparks_old_timestamps_and_bytes_that_are_no_text(tmp_path):
    table = pa.table({"id": [1], "until": [datetime(9999, 12, 31)], "data": [b"\xff"]})
    options = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    pq.write_table(table, path := tmp_path / "a.parquet", **options)
    assert cells(path) == [["1", "9999-12-31T00:00:00", b"\xff"]]


async def test_a_folder_of_parquet_files(tmp_path, run, job):
    (folder := tmp_path / "parts").mkdir()
    (folder / "_SUCCESS").touch()
    with pytest.raises(InputError, match="has no Parquet files"):
        cells(folder)
    table = pa.table({"id": [1, 2, 3], "text": list("abc"), "agent": ["007", "a/b", None]})
    pq.write_to_dataset(table, folder, partition_cols=["agent"])
    assert sorted(cells(folder)) == [["1", "a", "007"], ["2", "b", "a/b"], ["3", "c", None]]
    await run(bulk.read_items(folder))
    with pytest.raises(bulk.JobError, match="would become a part of the input"):
        bulk.export(job, folder / "out.parquet")
