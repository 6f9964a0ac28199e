import io
import sys
import zipfile
from datetime import date, datetime, time

import openpyxl
import pytest

from qoder_decisions import bulk
from qoder_decisions.bulk import InputError, Item, JobError

from ..bulk.test_limits import refusal
from ..support import items

TABLE = [["id", "text"], [1, "late"], [2, "lost"]]
ITEMS = [Item("1", state={"text": "late"}), Item("2", state={"text": "lost"})]
SHEET = "xl/worksheets/sheet1.xml"


@pytest.fixture
def workbook(tmp_path):
    def workbook(hidden=(), **sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            sheet.sheet_state = "hidden" if name in hidden else "visible"
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "a.xlsx")
        return tmp_path / "a.xlsx"

    return workbook


def replace_parts(path, parts):
    """Each new part is a list of pieces of text."""
    with zipfile.ZipFile(path) as archive:
        old = {name: [archive.read(name).decode()] for name in archive.namelist()}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=4) as archive:
        for name, pieces in (old | parts).items():
            with archive.open(name, "w") as part:
                for piece in pieces:
                    part.write(piece.encode())


def sheet_of(rows):
    return [f"<worksheet><sheetData>{rows}</sheetData></worksheet>"]


def test_cells_read_as_text(workbook):
    cells = ["007", 2.0, 0.1 + 0.2, True, date(2026, 3, 1), datetime(2026, 3, 1, 8), time(9), None]
    [item] = bulk.read_items(workbook(a=[list("abcdefgh"), cells]))
    texts = ["007", "2", "0.3", "true", "2026-03-01", "2026-03-01T08:00:00", "09:00:00", ""]
    assert list(item.state.values()) == texts


def test_a_sheet_is_read_as_a_table_is(workbook):
    rows = [[], ["May"], [], TABLE[0], TABLE[1], [], TABLE[2]]
    items = bulk.read_items(workbook(a=[[None, None, *row] for row in rows]))
    assert list(items) == ITEMS
    assert "(sheet 'a', header on row 4)" in items.description
    with pytest.raises(InputError, match="row 4: this looks like a row of totals"):
        list(bulk.read_items(workbook(a=[*TABLE, ["Total", 2]])))
    assert len(list(bulk.read_items(workbook(a=TABLE[1:]), header=0))) == 2
    assert list(bulk.read_items(workbook(a=[]))) == []


def test_the_first_sheet_that_shows_or_the_one_that_is_named(workbook):
    path = workbook(hidden=["old"], old=[["id", "a"], [9, 9]], Now=TABLE, Next=[["a"]])
    assert list(bulk.read_items(path)) == list(bulk.read_items(path, sheet="now")) == ITEMS
    assert [item.id for item in bulk.read_items(path, sheet="old")] == ["9"]
    with pytest.raises(InputError, match="one of 'old', 'Now', 'Next'"):
        bulk.read_items(path, sheet="other")


def test_a_cover_sheet_is_not_scored(workbook):
    with pytest.raises(InputError, match=r"--sheet Notes .* or --sheet Data"):
        bulk.read_items(workbook(Notes=[["About"], ["May"]], Empty=[], Data=TABLE))


def test_a_workbook_from_a_pipe(workbook, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(workbook(a=TABLE).read_bytes())))
    assert list(bulk.read_items("-")) == ITEMS
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"PK\x03\x04")))
    with pytest.raises(InputError, match="damaged"):
        bulk.read_items("-")


def test_a_broken_workbook(workbook):
    path = workbook(a=TABLE)
    replace_parts(path, {"xl/workbook.xml": ["<workbook><sheets><sheet/></sheets></workbook>"]})
    with pytest.raises(InputError, match="cannot be read as a workbook"):
        bulk.read_items(path)
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(InputError, match="damaged"):
        bulk.read_items(path)


USES_OF_ONE_TEXT = '<row><c t="s"><v>0</v></c></row>' * 40_000
TOO_LARGE = {
    "256 MiB of data": {SHEET: [" " * (1 << 20)] * 257},
    "200 times its size": {SHEET: [" " * (1 << 20)] * 65},
    "5,000,000 cells": {
        SHEET: sheet_of('<row><c r="A1"><v>1</v></c><c r="XFD1048576"><v>1</v></c></row>')
    },
    "256 MiB of text": {
        SHEET: sheet_of(USES_OF_ONE_TEXT),
        "xl/sharedStrings.xml": [f"<sst><si><t>{'x' * 32_000}</t></si></sst>"],
    },
    "5,000,000 texts": {"xl/sharedStrings.xml": ['<sst uniqueCount="4000000000"></sst>']},
}


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces the cap.")
@pytest.mark.parametrize("said", TOO_LARGE)
def test_a_small_file_that_would_fill_the_memory(workbook, said):
    replace_parts(path := workbook(a=TABLE), TOO_LARGE[said])
    assert said in refusal(f"bulk.read_items({str(path)!r})")


def test_only_a_large_sheet_is_believed_about_its_size(workbook, monkeypatch):
    cell = '<sheetData><row><c r="A1"><v>1</v></c></row></sheetData>'
    xml = f'<worksheet><dimension ref="A1:Z1048576"/>{cell}</worksheet>'
    replace_parts(path := workbook(a=TABLE), {SHEET: [xml]})
    assert len(list(bulk.read_items(path, header=0))) == 1
    monkeypatch.setattr("qoder_decisions.bulk._input.excel_xml.MAX_CELLS", 5)
    with pytest.raises(InputError, match="more than 5 cells"):
        bulk.read_items(path, header=0)


def test_a_row_past_the_limit(workbook):
    with pytest.raises(InputError, match="row 1: the row is longer"):
        bulk.read_items(workbook(a=[["x" * 32_000] * 270]))


async def test_text_stays_text_in_an_export(emulator, run, job):
    emulator.answers = {"resolved": True, "completion": 0.5}
    texts = ["=1+1", "{=1+1}", "http://example.com", "007", "<r><t>a</t></r>", "<r>&</r>"]
    columns = {f"c{index}": text for index, text in enumerate(texts)}
    columns |= {"<r>n</r>": 2, "long": 10**17, "list": [1], "half": "\ud800"}
    await run([Item("=id", state={"text": "😀" * 20_000}, columns=columns)])
    bulk.export(job, out := job.with_name("out.xlsx"), with_state=True)
    bulk.export(job, as_csv := job.with_name("out.csv"), with_state=True)
    header, row = openpyxl.load_workbook(out).active.iter_rows()
    assert ",".join(cell.value for cell in header) == as_csv.read_text("utf-8-sig").split("\n")[0]
    assert not any(cell.data_type == "f" or cell.hyperlink for cell in row)
    values = [cell.value for cell in row]
    assert values[:4] == ["=id", "completed", True, 0.5]
    assert values[4].endswith("😀 [cut: too long for Excel]")
    assert len(values[4].encode("utf-16-le")) // 2 <= 32_767
    assert values[5:15] == [*texts, 2, str(10**17), "[1]", "\\ud800"]


async def test_an_export_reads_back_as_the_same_input(emulator, run, job):
    texts = ["=1+1", " a\r\nb ", "_x000D_", "退款"]
    await run([Item(f"00{n}", state={"text": text}) for n, text in enumerate(texts)])
    bulk.export(job, out := job.with_name("out.xlsx"), with_state=True)
    status = await run(bulk.read_items(out, state_columns=["text"]))
    assert (status.completed, emulator.creates) == (4, 4)


async def test_more_columns_than_a_sheet_holds(run, job):
    await run([Item("1", state={"a": 1}, columns=dict.fromkeys(map(str, range(16_384))))])
    with pytest.raises(JobError, match="16,384 columns"):
        bulk.export(job, job.with_name("out.xlsx"))


async def test_a_full_disk_leaves_no_file(run, job, monkeypatch):
    def full(*_, **__):
        raise OSError(28, "No space left on device")

    await run([{"a": 1}])
    monkeypatch.setattr("xlsxwriter.workbook.ZipFile", full)
    with pytest.raises(JobError, match="No space left"):
        bulk.export(job, job.with_name("out.xlsx"))
    assert list(job.parent.glob("*out*")) == []


async def test_an_untouched_review_sheet_is_replaced(run, job):
    await run([Item(name, state={"text": "=a\nb"}) for name in ("007", "=1", "'=2", "total")])
    for size in 2, 4, 1, 3:
        assert bulk.review(job, job.with_name("sheet.xlsx"), size=size) == size


async def test_labels_on_a_second_tab_are_not_replaced(run, job, workbook):
    await run(items(1))
    header = ["id", "n", "resolved", "completion"]
    path = workbook(Labels=[header, ["i0", "0", "", ""]], Second=[header, ["i0", "0", "true", ""]])
    before = path.read_bytes()
    with pytest.raises(JobError, match="has labels"):
        bulk.review(job, path)
    assert path.read_bytes() == before
