import gzip
import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qoder_decisions import InvalidRequestError, bulk
from qoder_decisions.bulk import InputError, Item
from qoder_decisions.bulk._input import read_table

ROWS = [{"id": "1", "text": "退款, 谢谢", "n": "007"}, {"id": "2", "text": "a\nb", "n": ""}]
CSV = 'id,text,n\n1,"退款, 谢谢",007\n2,"a\nb",\n'
SEMICOLONS = 'id;text;n\n1;退款, 谢谢;007\n2;"a\nb";\n'
LINES = "\n".join(map(json.dumps, ROWS))


@pytest.fixture
def read(tmp_path):
    def read(name, text, **options):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return list(bulk.read_items(tmp_path / name, **options))

    return read


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", CSV),
        ("A.CSV", "\ufeff" + CSV.replace("\n", "\r\n")),
        ("a.csv", SEMICOLONS),
        ("a.csv", "sep=;\n" + SEMICOLONS),
        ("a.tsv", SEMICOLONS.replace(";", "\t")),
        ("a.txt", SEMICOLONS.replace(";", "\t")),
        ("a.csv", ' ID , text , n\n 1 , "退款, 谢谢", 007\n2, "a\nb"'),
        ("a.csv", "\n\n" + CSV.replace("007\n", "007\n\n,,\n") + "\n ,,\n"),
        ("a.csv", "Tickets of March\n" + CSV),
        ("a.csv", f"```csv\n{CSV}```\n"),
        ("a.csv", "Tickets, by day,,\n,,\n" + CSV),
        ("a.csv", ',id,text,n\n0,1,"退款, 谢谢",007\n1,2,"a\nb",\n'),
        ("a.csv", "Report,March,all\n\n" + CSV),
        ("a.csv", CSV.replace("n\n", "n\n\n")),
        ("a.csv.GZ", gzip.compress(CSV.encode(), mtime=0)),
        ("a.gz", gzip.compress(LINES.encode(), mtime=0)),
        ("a", CSV),
        ("a", LINES),
        ("a", json.dumps({"rows": ROWS}, indent=1)),
        ("a.json", json.dumps({"page": {"n": 1}, "tags": ["a"], "rows": ROWS, "total": 2})),
        ("a.jsonl", LINES),
        ("a.JSONL", "\ufeff\r\n" + LINES.replace("\n", "\r\n\r\n").replace('"1"', "1.0")),
        ("a.json", LINES),
        ("a.json", json.dumps(ROWS)),
        ("a.json", "\ufeff" + json.dumps(ROWS, indent=2, ensure_ascii=False)),
    ],
)
def test_however_it_was_saved_a_file_gives_the_same_items(read, name, text):
    assert read(name, text) == [
        Item(row["id"], state={"text": row["text"], "n": row["n"]}) for row in ROWS
    ]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "sess_1\n\n sess_2 \n"),
        ("a.txt", "Sessions of March\nsess_1\nsess_2"),
        ("a.txt", "sessions\nsess_1\nsess_2"),
        ("a.csv", "sess_1\r\nsess_2\r\n"),
        ("a.csv", "Session ID\nsess_1\nsess_2"),
        ("a.csv", "Report;\n;\nsessionId;\nsess_1;\nsess_2;"),
        ("a.json", '["sess_1", "sess_2"]'),
        ("a.jsonl", '{"Session-Id": " sess_1"}\n"sess_2"'),
    ],
)
def test_lists_of_sessions(read, name, text):
    assert read(name, text) == [Item(f"sess_{n}", session_id=f"sess_{n}") for n in (1, 2)]


def test_columns_that_are_not_sent_are_kept(read):
    text = "Ticket No,Agent,Body\nT1,a,hello\n"
    assert read("a.csv", text, id_column="ticket_no", state_columns=["body"]) == [
        Item("T1", state={"Body": "hello"}, columns={"Agent": "a"})
    ]
    assert read("a.csv", "id,session_id,agent\n1,sess_1,a\n") == [
        Item("1", session_id="sess_1", columns={"agent": "a"})
    ]


@pytest.mark.parametrize("title", ["", "Tickets\n\n", "Tickets,\n"])
def test_without_an_id_a_row_is_known_by_its_content(read, title):
    first, second = read("a.csv", title + "a,b\n1,2\n3,4\n")
    assert read("a.csv", "b,a\n4,3\n2,1\n") == [second, first]
    assert first.id != second.id


def test_a_value_that_reads_id_is_no_header(read):
    found = read("a.csv", "text,lang,note\nhello,en,\nhalo,id,vip\nhola,es,y\n")
    assert [item.state["lang"] for item in found] == ["en", "id", "es"]


def test_one_column_of_prose(read):
    found = read("a.csv", 'message\n"Hello, you"\nIt broke; fix it\nThanks\n')
    assert [item.state["message"] for item in found] == ["Hello, you", "It broke; fix it", "Thanks"]


def test_long_cells_and_unusual_line_separators(read):
    long = "x" * 200_000
    assert read("a.csv", f"id,text\n1,{long}\n")[0].state == {"text": long}
    assert read("a.json", json.dumps([{"text": long}] * 3))[2].state == {"text": long}
    assert read("a.jsonl", '{"text": "a\u2028b"}')[0].state == {"text": "a\u2028b"}


@pytest.mark.parametrize("encoding", ["gb18030", "gbk"])
def test_another_encoding_must_be_named(read, encoding):
    with pytest.raises(InputError, match="--encoding"):
        read("a.csv", CSV.encode(encoding))
    assert read("a.csv", CSV.encode(encoding), encoding=encoding) == read("a.csv", CSV)


def test_strip_control(read):
    assert read("a.csv", "id,log\n1,\x1b[31mred\n", strip_control=True)[0].state == {"log": "red"}


@pytest.mark.parametrize(
    ("name", "text"), [("a.csv", ""), ("a.csv", "id,a\n"), ("a.json", " [ ] ")]
)
def test_an_empty_file_has_no_items(read, name, text):
    assert read(name, text) == []


BROKEN = [
    ("a.csv", "id,a,a\n1,2,3", {}, "line 1: the header 'a' appears twice"),
    ("a.csv", 'id,a\n1,x\n2,"open\n3,y\n', {}, "line 3: a quote is never closed"),
    ("a.csv", "id,a\n1,x\n2,y,z\n", {}, "line 3: cell 3 has no header"),
    ("a.csv", "sess_1,a\nsess_2,b\n", {}, "line 1: the header is missing"),
    ("a.csv", "Tickets\na,b\n1,2\n", {}, "line 1: this may be the header, or a title"),
    ("a.csv", "1,ann,works\n2,bo,fails\n", {}, "line 1: this looks like a row"),
    ("a.csv", "March tickets\n\nmessage\nworks\n", {}, "line 1: this may be a header, a title"),
    ("a.txt", "It works\nIt fails\n", {}, "line 1: this may be a header, a title"),
    ("a.json", '["It works"]', {}, "a row must be an object"),
    ("a.json", '{\n"rows": []\n}', {}, "must be an array of rows"),
    ("a.csv", "ID,Id,a\n1,2,3", {}, "both 'ID' and 'Id'"),
    ("a.csv", "id\n1\n", {}, "nothing else to judge"),
    ("a.csv", CSV, {"state_columns": ["body"]}, "there is no 'body' among id, text, n"),
    ("a.csv", "session_id,a\nsess_1,b", {"state_columns": ["a"]}, "drop --state-columns"),
    ("a.csv", CSV, {"encoding": "klingon"}, "not a known encoding"),
    ("a.csv", "id,a\n1,b".encode("utf-16-le"), {"encoding": "cp1252"}, "--encoding"),
    ("a.pdf", "", {}, "save it as .csv"),
    ("a.jsonl", '{"a": 1}\n{"a": }', {}, "line 2: this is not valid JSON"),
    ("a.jsonl", '{"a": 1, "a": 2}', {}, "line 1: the key 'a' appears twice"),
    ("a.jsonl", '{"a": 1}\n"sess_1"', {}, "line 2: either every row"),
    ("a.jsonl", '{"id": [1], "a": 1}', {}, "id must be one line"),
    ("a.jsonl", '{"a": 1, "a\\u0000": 2}', {"strip_control": True}, "keys clash"),
    ("a.json", '[{"a": 1},\n7]', {}, "line 2: a row must be an object"),
    ("a.json", '[{"a": 1},\n{"a": }\n,\n{}]', {}, "line 2: this is not valid JSON"),
    ("a.json", '[{"a": 1}\n{"a": 2}]', {}, "line 2: the array lacks a comma"),
    ("a.json", '[{"a": 1}]\n[]', {}, "line 2: there is more after"),
    ("a.json", "[" * 200_000, {}, "nested too deeply"),
    ("a.json", '{"a" 1}', {}, "line 1: this is not valid JSON"),
    ("a.json", '{"a": [{}], "a": [{}]}', {}, "array appears twice"),
    ("a.json", '{"a": [1]}', {"sheet": "b"}, "no array of objects named 'b'"),
    ("a.json", "[{}]", {"sheet": "b"}, "--sheet .* needs a workbook"),
    ("a.json", '["退款还没到账"]', {}, "a row must be an object"),
    ("a.jsonl", '{"session_id": NaN, "a": 1}', {}, "line 1: session_id is blank"),
    ("a.jsonl", '{"a": {"b": 1}}\n{"a": 2}', {"state_columns": ["a.c"]}, "there is no 'a.c'"),
    ("a.jsonl", LINES, {"header": 1}, "--header 1 .* does not apply"),
    ("a.csv", CSV, {"id_column": "key"}, "there is no 'key'"),
    ("a.csv", CSV, {"header": 9}, "line 9: --header .* points here"),
    ("a.tsv", 'id\ta\n1\t"b\nc\n2\td\n', {}, "line 2: a quote is never closed"),
    ("a.csv.gz", gzip.compress(CSV.encode())[:-9], {}, "cut short"),
    ("a", f"// Exported\n{LINES}", {}, "line 1: this is not valid JSON"),
    ("a.csv.gz", "", {}, "not a gzip file"),
]


@pytest.mark.parametrize(("name", "text", "options", "said"), BROKEN, ids=[b[3] for b in BROKEN])
def test_a_broken_file_is_refused_with_its_line(read, name, text, options, said):
    with pytest.raises(InputError, match=said):
        read(name, text, **options)


@pytest.mark.parametrize("options", [{"header": -1}, {"format": "pdf"}, {"quotes": True}])
def test_a_wrong_argument(read, options):
    with pytest.raises(InvalidRequestError):
        read("a.csv", CSV, **options)


def test_a_missing_file(tmp_path):
    with pytest.raises(InputError, match="cannot be read: No such file"):
        bulk.read_items(tmp_path / "a.csv")


async def test_a_new_job_neither_sends_nor_hashes_a_row_index(emulator, run, job, tmp_path):
    path = tmp_path / "a.csv"
    for text in "Unnamed: 0.1,Unnamed: 0,a\n0,0,old\n", "__index_level_0__,a\n0,new\n1,old\n":
        path.write_text(text, "utf-8")
        await run(bulk.read_items(path))
    assert [body["state"] for body in emulator.completed] == [{"a": "old"}, {"a": "new"}]
    await run(bulk.read_items(path, id_column="__index_level_0__"))
    assert [result.id for result in bulk.read_results(job)] == ["0", "1"]


def test_nan_is_null(read):
    found = read("a.jsonl", '{"id": NaN, "a": NaN}\n{"id": NaN, "a": 2}')
    assert found == read("a.jsonl", '{"id": null, "a": null}\n{"id": null, "a": 2}')
    [item] = read("a.jsonl", '{"id": NaN, "a": [{"b": NaN}]}', state_columns="a")
    assert item == read("a.jsonl", '{"a": [{"b": null}]}')[0]


def test_nested_fields_are_sent_alone_and_the_rest_is_kept(read):
    row = {"meta": {"key": 7}, "Vars": {"ask": {"text": "a", "n": 1}}, "turns": [{"x": 1}, "b"]}
    options = {"id_column": "meta.key", "state_columns": ["vars.ask.text", "turns.1"]}
    assert read("a.jsonl", json.dumps(row), **options) == [
        Item(
            "7",
            state={"Vars.ask.text": "a", "turns.1": "b"},
            columns={"Vars.ask.n": 1, "turns.0": {"x": 1}},
        )
    ]


def test_a_name_that_really_holds_a_dot_wins(read):
    row = {"a": {"b": 1, "c": 2}, "a.b": 3}
    [item] = read("a.jsonl", json.dumps(row), state_columns=["a", "a.b", "a.c"])
    assert item.state == row | {"a.c": 2}


@pytest.mark.parametrize("step", [1, -1])
def test_a_field_that_only_some_rows_have(tmp_path, step):
    rows = [{"a": 1, "Note": "x"}, {"a": 2}][::step]
    (tmp_path / "a.json").write_text(json.dumps(rows), "utf-8")
    items = bulk.read_items(tmp_path / "a.json", state_columns=["a", "note"])
    assert [item.state for item in items] == rows
    assert "made of a, Note," in items.description


def test_a_number_across_two_pieces_of_a_long_line(read):
    for padding in range(65_520, 65_530):
        text = f'{{"a": "{"x" * padding}", "n": 1.25e+10, "rows": [{{"b": 1}}]}}'
        assert read("a.json", text)[0].state == {"b": 1}


def test_the_description_warns_of_sessions_read_as_states(tmp_path):
    (tmp_path / "a.csv").write_text("run;agent\nsess_1;a\n", "utf-8")
    assert bulk.read_items(tmp_path / "a.csv").description.endswith(
        "as a table (separated by semicolons, header on line 1). Each row is a state made of run, "
        "agent, known by a hash of all its columns (see --id-column). "
        "To judge the Sessions in run, rename it session_id."
    )
    (tmp_path / "a.csv").write_text("id,title\nsess_1,a\n", "utf-8")
    assert "the Sessions in id" in bulk.read_items(tmp_path / "a.csv").description


pieces = [
    "id",
    "session_id",
    "sess_1",
    "sep=",
    "a",
    "1",
    '"a"',
    "null",
    "NaN",
    '"\\ud800"',
    "Total",
]
text = st.lists(st.sampled_from([*pieces, *'\n\n\r,,;\t "[]{}:\x00\ufeff中']), max_size=25)


@pytest.mark.no_cover
@settings(max_examples=600)
@given(
    st.sampled_from(["a.csv", "a.tsv", "a.txt", "a.json", "a.jsonl", "a"]),
    st.binary(max_size=30) | text.map(lambda parts: "".join(parts).encode()),
)
def test_any_file_gives_items_or_an_input_error(tmp_path_factory, name, content):
    path = tmp_path_factory.getbasetemp() / name
    path.write_bytes(content)
    with suppress(InputError):
        assert all(isinstance(item.id, str) and item.id for item in bulk.read_items(path))


def test_a_table_can_be_read_with_no_thought_of_ids(tmp_path):
    (path := tmp_path / "a.csv").write_text("May;\nsession_id;note\nweb-1;\nTotal;2\n", "utf-8")
    assert list(read_table(path, ["note"])) == [
        (f"{path}, line 3", {"session_id": "web-1", "note": ""}),
        (f"{path}, line 4", {"session_id": "Total", "note": "2"}),
    ]
    (path := tmp_path / "a.json").write_text("[1]", "utf-8")
    with pytest.raises(InputError, match="not a row of a table"):
        list(read_table(path))


async def test_rows_with_a_blank_session_id_fail_alone(run, job):
    source = job.with_name("a.csv")
    source.write_text("session_id,note\nsess_1,a\n,b\n,c\n", "utf-8")
    status = await run(bulk.read_items(source))
    assert (status.completed, status.failed) == (1, 2)
