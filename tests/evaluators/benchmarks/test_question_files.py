import csv
import datetime
import io
import json

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evaluators.benchmarks.custom.question_files import read_rows
from harness_core.errors import BadInput

EXPECTED = [("007", "Café, or not?", "1,200"), ("b", "Which; code?", "007")]
CSV = 'id,question,answer\n007,"Café, or not?","1,200"\nb,Which; code?,007\n'
RECORDS = [dict(zip(("id", "question", "answer"), row, strict=True)) for row in EXPECTED]
LINES = "".join(f"{json.dumps(record)}\n" for record in RECORDS)


def read(folder, name, content):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return [(row.text("id"), row.text("question"), row.text("answer")) for row in read_rows(folder / name)]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("plain.csv", CSV),
        ("excel.CSV", "\ufeff" + CSV.replace("\n", "\r\n")),
        ("old_mac.csv", CSV.replace("\n", "\r")),
        ("no_last_break.csv", CSV.strip()),
        ("heading_case.csv", CSV.replace("id,question,answer", " UID , Question:,Ground Truth")),
        ("titles.csv", 'Question and answer set,,\n"An open quote, in a title\n\n' + CSV),
        ("empty_rows.csv", CSV.replace("\n", "\n,,\n\n")),
        ("repeated_header.csv", CSV.replace("\nb,", "\nid,question,answer\nb,")),
        ("trailing.csv", CSV.replace("\n", ",\n").replace("answer,", "answer")),
        ("spaces.csv", CSV.replace(',"', ', "').replace("or not", "or\xa0not")),
        ("index.csv", ',id,question,answer\n0,007,"Café, or not?","1,200"\n1,b,Which; code?,007\n'),
        ("european.csv", 'sep=;\nid;question;answer\n007;Café, or not?;1,200\nb;"Which; code?";007\n'),
        ("tabs.csv", "id\tquestion\tanswer\n007\tCafé, or not?\t1,200\nb\tWhich; code?\t007\n"),
        (
            "unicode.txt",
            "id\tquestion\tanswer\r\n007\tCafé, or not?\t1,200\r\nb\tWhich; code?\t007".encode("utf-16"),
        ),
        ("from_a_chat.csv", f"```csv\n{CSV}```\n"),
        ("from_a_chat.jsonl", f"\n```json\n{LINES}```"),
        ("plain.jsonl", LINES),
        ("powershell.jsonl", LINES.encode("utf-16")),
        ("lines.json", "\ufeff" + LINES.replace("\n", "\r\n\r\n")),
        ("list.jsonl", json.dumps(RECORDS, indent=2)),
        ("wrapped.json", json.dumps({"version": 1, "questions": RECORDS})),
        ("by_id.json", json.dumps({i: {"Question": q, "Answer": a} for i, q, a in EXPECTED})),
        ("columns.json", json.dumps({key: [record[key] for record in RECORDS] for key in RECORDS[0]})),
        ("pandas.json", json.dumps({key: {0: RECORDS[0][key], 1: RECORDS[1][key]} for key in RECORDS[0]})),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_every_form_gives_the_same_rows(tmp_path, name, content):
    assert read(tmp_path, name, content) == EXPECTED


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("q.csv", "Title\nid,question,result\n1,a,b\n", "row 2: there is no column 'answer'.*result"),
        ("q.csv", "question,answer,Answer\na,1,2\n", "'answer' occurs twice"),
        ("q.csv", "prompt,input,answer\na,b,2\n", "'prompt' or 'input' may be the question"),
        ("q.csv", "question,answer\na,1\nb,1,200\n", "row 3: it has 3 cells"),
        ("q.csv", "question,answer,topic\nb,1,200,\n", "row 2: it has 4 cells"),
        ("q.csv", 'question,answer,\n"a\nb",1,\nb,1,200\n', r"row 3 \(line 4\): it has 3 cells"),
        ("q.csv", 'question,answer\n"a,1\n"b",2\n', "line 2: a quoted cell is not closed"),
        ("q.csv", "question,answer,topic\na,100,x\nb,10", "row 3: the file ends in the middle"),
        ("q.csv", "question,answer\n", "holds no questions"),
        ("q.csv", "", "holds no questions"),
        ("q.csv", CSV.encode() + b"c,Caf\xe9?,1\n", "line 4: a character is not valid UTF-8"),
        ("q.csv", "question,answer\rWhich city?,Łódź\r".encode("cp1250"), "line 2: .*'CSV UTF-8'"),
        ("q.jsonl", '{"question": "Where?", "answer": "Muğla"}'.encode("cp1254"), "line 1: .*as UTF-8"),
        ("q.csv", "question,answer\na,1\n".encode("utf-16-le"), "UTF-16 without a byte order mark"),
        ("q.csv", "question,answer,topic\na,5\nb,1,200\n", "row 3: .* so 1,200 may be one answer"),
        ("q.ods", b"PK", r"save the questions as \.csv"),
        ("q.jsonl", LINES + '{"question": \n', "line 4, column 1: this is not valid JSON"),
        ("q.jsonl", LINES + '{"question": "a"}', "line 3: there is no column 'answer'"),
        ("q.json", '[{"question": "a", "answer": 1, "answer": 2}]', "'answer' occurs twice"),
        ("q.json", '["a"]', "entry 1: expected an object"),
        ("q.json", "[" * 100_000, "recursion"),
        ("q.json", '[{"question": "\\ud83d", "answer": 1}]', "entry 1: 'question' holds half"),
        ("q.parquet", b"not parquet", "cannot be read as Parquet"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_what_cannot_be_read_is_named(tmp_path, name, content, message):
    with pytest.raises(BadInput, match=f"{name}.*{message}"):
        read(tmp_path, name, content)


@pytest.mark.parametrize(
    ("written", "text"), [("1.50", "1.50"), ("1e-07", "0.0000001"), ("0", "0"), ("false", "false")]
)
def test_json_values_keep_their_digits(tmp_path, written, text):
    assert read(tmp_path, "q.jsonl", f'{{"question": "a", "answer": {written}}}') == [("", "a", text)]


@pytest.mark.parametrize(
    ("column", "text"),
    [
        (pa.array(["007"]).dictionary_encode(), "007"),
        (pa.array([b"007"]), "007"),
        (pa.array([1200.0]), "1200"),
        (pa.array([1e-7]), "0.0000001"),
        (pa.array([0.1], pa.float32()), "0.1"),
        (pa.array([float("nan")]), ""),
        (pa.array([2**60 + 1]), str(2**60 + 1)),
        (pa.array([datetime.datetime(2024, 1, 2)]), "2024-01-02"),
    ],
)
def test_parquet_values_become_the_text_that_was_meant(tmp_path, column, text):
    pq.write_table(pa.table({"Question": ["a"], "Answer": column}), tmp_path / "q.parquet")
    assert read_rows(tmp_path / "q.parquet")[0].text("answer") == text


CELLS = st.text('a1,;|\t"\n é', min_size=1, max_size=8).map(str.strip).filter(bool)


@given(st.lists(st.tuples(CELLS, CELLS, CELLS), min_size=1, max_size=4), st.sampled_from(",;\t|"))
def test_whatever_a_csv_writer_saves_comes_back(tmp_path_factory, rows, separator):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([("id", "question", "answer"), *rows])
    assert read(tmp_path_factory.getbasetemp(), "written.csv", text.getvalue()) == rows


def workbook(**sheets):
    book, content = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name == "hidden" else "visible"
        for row in rows:
            sheet.append(row)
    book.save(content)
    return content.getvalue()


HEADER = ("ID", "Question", "Answer")


@pytest.mark.parametrize(
    "sheets",
    [
        {"plain": [HEADER, *EXPECTED]},
        {"titled": [["Questions"], [], HEADER, EXPECTED[0], [None, " "], HEADER, EXPECTED[1]]},
        {"margins": [(None, *row, None, "a note") for row in (HEADER, *EXPECTED)]},
        {
            "notes": [["Read me"]],
            "hidden": [HEADER, ("c", "Old?", 1)],
            "empty": [],
            "set": [HEADER, *EXPECTED],
        },
        {"one": [HEADER, EXPECTED[0]], "two": [HEADER[::-1], EXPECTED[1][::-1]]},
    ],
)
def test_every_form_of_workbook_gives_the_same_rows(tmp_path, sheets):
    assert read(tmp_path, "questions.xlsx", workbook(**sheets)) == EXPECTED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            workbook(notes=[["Read me"]], set=[["question", "gold"]]),
            "sheet 'set', row 1: there is no column 'answer'",
        ),
        (workbook(set=[HEADER, ("a", "Sum?", "=1+1")]), "row 2: the formula in 'answer' has no saved result"),
        (workbook(empty=[]), "holds no questions"),
        (CSV, "not what its suffix says"),
    ],
    ids=["column", "formula", "empty", "csv"],
)
def test_a_bad_workbook_is_explained(tmp_path, content, message):
    with pytest.raises(BadInput, match=message):
        read(tmp_path, "questions.xlsx", content)


def test_a_cell_that_is_merged_across_questions_belongs_to_each(tmp_path):
    book = openpyxl.Workbook()
    for row in [("question", "answer", "documents"), ("A?", 1, "a.txt"), ("B?", 2), ("C?", 3)]:
        book.active.append(row)
    book.active.merge_cells("C2:C3")
    book.save(tmp_path / "q.xlsx")
    assert [row.text("documents") for row in read_rows(tmp_path / "q.xlsx")] == ["a.txt", "a.txt", ""]


def test_a_nul_character_is_refused_with_its_line(tmp_path):
    with pytest.raises(BadInput, match="line 3: there is a NUL character"):
        read(tmp_path, "padded.csv", CSV.replace("code?", "code?\0"))
