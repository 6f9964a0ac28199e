"""A file that reads in two ways is refused, and the option that the message names settles it."""

import json

import pytest

from qoder_decisions.bulk import InputError

from .test_inputs import read as read  # The fixture.

TWO_ARRAYS = json.dumps({"open": [{"a": 1}], "closed": [{"a": 2}, {"a": 3}]})
CHAT = json.dumps({"id": 1, "turns": [{"a": 1}, {"a": 2}]})
SWALLOWED = 'id\ttext\n1\t"Call me\n2\tFine\n3\tIt is 12"\n'
APP_SESSIONS = '{"sessionId": null, "text": "a"}\n{"sessionId": "web-7", "text": "b"}'

NO_HEADER = "line 1: this looks like a row.*--header 0"
NO_ROWS = "array of rows.*--format jsonl"
CASES = {
    "ids": ("a.csv", "A-9,late\nA-10,lost\n", NO_HEADER, {"header": 0}, 2),
    "long ids": ("a.csv", "9f3a77c1,late\nab04e2dd,lost\n", NO_HEADER, {"header": 0}, 2),
    "a repeated value": ("a.csv", "web,late\napp,lost\nweb,fine\n", NO_HEADER, {"header": 0}, 3),
    "sentences": ("a.csv", "It came too late.\nIt is lost.\n", NO_HEADER, {"header": 0}, 2),
    "questions": ("a.csv", "Where is it?\nCan I pay?\n", NO_HEADER, {"header": 0}, 2),
    "ID first": ("a.csv", "ID,It came too late.\nSG,Lost\n", NO_HEADER, {"header": 0}, 2),
    "Chinese": ("a.txt", "包裹一直没有送到\n谢谢\n", NO_HEADER, {"header": 0}, 2),
    "prose": ("a.txt", 'Late, again\n"Fine", she said\n', "--header 0", {"header": 0}, 2),
    "sep=": ("a.csv", "sep=;\nA-9;late\nA-10;lost\n", "--header 0", {"header": 0}, 2),
    "a survey": ("a.csv", "Tell us more.,Name\nlate,bo\n", "--header 1", {"header": 1}, 1),
    "ID in a title": ("a.csv", "Run,ID,88\nkey,who,text\n1,a,b\n", "--header 2", {"header": 2}, 1),
    "a wide title": ("a.csv", "Run,May\n\nkey,text\nA-1,b\n", "--header 3", {"header": 3}, 1),
    "totals": (
        "a.csv",
        'a,b,c\nx,y,4\nTOTAL:,,"$1,204"\n',
        "line 3.*totals",
        {"all_rows": True},
        2,
    ),
    "合计": ("a.csv", ",a,b\n0,x,4\n1,合计,4\n", "line 3.*--all-rows", {"all_rows": True}, 2),
    "a subtotal": ("a.csv", "a,b\nx,4\nSubtotal,4\ny,1\n", "line 3.*totals", {"all_rows": True}, 3),
    "a footnote": (
        "a.csv",
        "a,b\nx,4\nTotal,4\nIn EUR,\n",
        "line 3.*totals",
        {"all_rows": True},
        3,
    ),
    "a question first": ("a.csv", "Where is it?\nIt is lost.\n", NO_HEADER, {"header": 0}, 2),
    "an ID above": ("a.csv", "ID,88\nkey,text\n1,a\n", "--header 2", {"header": 2}, 1),
    "[units]": ("a.csv", "id,a,b\n-,[kg],(s)\n1,x,4\n", "line 2.*units", {"all_rows": True}, 2),
    "sqlcmd": ("a.csv", "id,a\n--,---\n1,x\n", "line 2.*under the header", {"all_rows": True}, 2),
    "a page": ("a.csv", "<!DOCTYPE html>\n<p>Sign in\n", "web page", {"header": 1}, 1),
    "units": ("a.csv", "id,a,b\n,,min\n1,x,4\n", "line 2.*units", {"all_rows": True}, 2),
    "joined files": (
        "a.csv",
        "a,b\n1,2\na,b\n3,4\n",
        "line 3.*header again",
        {"all_rows": True},
        3,
    ),
    "plain quotes": ("a.tsv", SWALLOWED, "line 2.*--quotes text", {"quotes": "text"}, 3),
    "real quotes": ("a.tsv", SWALLOWED, "line 2.*--quotes csv", {"quotes": "csv"}, 1),
    "a stray quote": ("a.csv", 'id,a\n1,"b\n2,c\n', "--quotes text", {"quotes": "text"}, 2),
    "two arrays": (
        "a.json",
        TWO_ARRAYS,
        "--sheet open .* or --sheet closed",
        {"sheet": "closed"},
        2,
    ),
    "a row or rows": ("a", CHAT, "--sheet turns.*--format jsonl", {"format": "jsonl"}, 1),
    "columns": ("a.json", '{"a": [1, 2], "b": [3, 4]}', NO_ROWS, {"format": "jsonl"}, 1),
    "pandas": ("a", '{"a": {"0": 1}, "b": {"0": 3}}', NO_ROWS, {"format": "jsonl"}, 1),
    "an empty page": ("a.json", '{"rows": [], "more": false}', NO_ROWS, {"format": "jsonl"}, 1),
    "a suffix": ("a.log", '{"a": 1}', "--format", {"format": "jsonl"}, 1),
    "null Sessions": ("a.jsonl", APP_SESSIONS, "--state-columns", {"state_columns": "text"}, 2),
    "other Sessions": (
        "a.csv",
        "session_id,text\nweb-7,a\n",
        "line 2.*'web-7'.*--state-columns",
        {"state_columns": "text"},
        1,
    ),
}


@pytest.mark.parametrize(("name", "text", "said", "options", "rows"), CASES.values(), ids=CASES)
def test_it_is_refused_and_has_a_way_past(read, name, text, said, options, rows):
    with pytest.raises(InputError, match=said):
        read(name, text)
    assert len([item for item in read(name, text, **options) if item.state]) == rows


def test_columns_without_a_header_are_numbered(read):
    [item] = read("a.csv", "A-9;late;x\n", header=0, id_column="column_1", state_columns="column_2")
    assert (item.id, item.state, item.columns) == ("A-9", {"column_2": "late"}, {"column_3": "x"})
    assert read("a.txt", '"No", I said\n', header=0)[0].state == {"column_1": '"No", I said'}


@pytest.mark.parametrize(
    "text",
    [
        ",land,text\n0,ID,late\n1,TH,lost\n",
        "land,text\nID,late\nTH,lost\n",
        "text,land\nlost,TH\n\nlate,ID\nlost,VN\n",
        "land,text\n\nID,It came too late.\n",
    ],
)
def test_a_country_code_is_no_header(read, text):
    states = [item.state for item in read("a.csv", text)]
    assert "ID" in [state["land"] for state in states]
    assert len(states) == len(text.strip().replace("\n\n", "\n").splitlines()) - 1


def test_a_named_state_column_shows_the_header_under_any_title(read):
    [item] = read("a.csv", "Run,ID,88\n\nkey,text\nA-1,late\n", state_columns="text")
    assert item.state == {"text": "late"}


@pytest.mark.parametrize(
    "text",
    [
        "text,n\nTotal mess,4\nfine,5\n",
        "key,text,n\nTotal,It came too late.,4\nB,fine,5\n",
        "id,text,n\n1,[deleted],(none)\n2,Total,5\n",
        "text,n\nfine,n/a\nlate,5\n",
        "text\n(none)\nTotal\n",
        "When,How was it?,Q2\n2026-01-02,fine,4\n2026-01-03,late,5\n",
        "who,text\n\nann,fine\nbo,late\n",
        "ID,Name,Please describe the problem you had.\n1,Ann,None\n2,Bo,It broke\n",
        "How was your stay?,Would you return?\nGreat,yes\nIt was far too loud.,no\n",
        "How was your stay?\nGreat\nAwful\n",
        "客户反馈详细内容\n很好\n不好\n",
        "id,2023,2024\nAcme,good,bad\nBeta,bad,good\n",
        "company,2023,2024\nAcme,good,bad\nBeta,bad,good\n",
        "channel,message\nemail,hi\nchat,message\n",
        "rating,stars\naverage,3\ngood,5\n",
        "company,revenue\nTotal,10\nShell,12\n",
        "subject,body\n(no subject),(empty)\nhello,there\n",
    ],
)
def test_real_rows_and_headers_are_not_refused(read, text):
    assert len(read("a.csv", text)) == 2


def test_one_row_of_json_stays_one_row(read):
    assert len(read("a.jsonl", CHAT)) == len(read("a.json", '{"a": 1}')) == 1
    assert read("a", '{"a": 1, "tags": ["b"]}')[0].state == {"a": 1, "tags": ["b"]}


def test_a_line_of_json_with_its_own_id_is_one_row(read):
    [item] = read("a.json", CHAT)
    assert (item.id, item.state) == ("1", {"turns": [{"a": 1}, {"a": 2}]})
    assert read("a.json", '{"Key": "k", "a": [{}], "b": [{}]}', id_column="key")[0].id == "k"
    assert len(read("a.json", CHAT, sheet="turns")) == 2
    with pytest.raises(InputError, match="array of rows"):
        read("a.json", '{"id": {"0": 1}, "a": {"0": 2}}')


def test_ids_of_another_form_are_sessions_if_there_is_nothing_else(read):
    assert read("a.csv", "id,session_id\n1,s-1\n")[0].session_id == "s-1"
    assert read("a.txt", "s-1\ns-2\n")[1].session_id == "s-2"
    assert read("a.txt", "text\n谢谢\n")[0].state == {"text": "谢谢"}


@pytest.mark.parametrize(
    ("cell", "text"),
    [
        ('"Soon" is what you said', '"Soon" is what you said'),
        ('"Never closed', '"Never closed'),
        ('"He said ""no"""', 'He said "no"'),
        ('"One\nTwo\tThree\nFour"', "One\nTwo\tThree\nFour"),
    ],
)
def test_quotes_in_tsv_are_text_unless_they_follow_the_rules_of_csv(read, cell, text):
    found = read("a.tsv", f"id\ttext\n1\t{cell}\n2\tfine\n")
    assert [item.state["text"] for item in found] == [text, "fine"]
