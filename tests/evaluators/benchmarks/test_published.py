"""The four published benchmarks, from files in their publishers' layouts."""

import csv
import json
import lzma
import unicodedata
import zipfile

import pytest

from evaluators.benchmarks.aa_lcr.benchmark import AALCR
from evaluators.benchmarks.longbench import benchmark as longbench
from evaluators.benchmarks.longbench.benchmark import LongBenchV2
from evaluators.benchmarks.officeqa import OfficeQAProV2
from harness_core.corpus.tokens import count_tokens
from harness_core.errors import BadInput
from harness_core.harnesses.direct import Document
from harness_core.prompts import template
from tests.support.corpora import write_files
from tests.support.machine import shared_data

ARCHIVE = "extracted_text/AA-LCR_extracted-text.zip"


def write_officeqa_v2(folder):
    table = "<table><tr><th>Year</th><th>Customs</th></tr><tr><td>1872</td><td>$216,370.50</td></tr></table>"
    parse = {"document": {"elements": [{"type": "table", "content": table, "bbox": [{"page_id": 3}]}]}}
    files = {
        "officeqa_pro_v2.csv": "uid,question,answer,source_docs,source_files\n"
        'qid_7,What were customs receipts in 1872?,"$216,370.50",,cs-1872.txt; a.b.txt\n',
        "parsed_corpus/jsons/cs-1872.json": json.dumps(parse),
        "parsed_corpus/jsons/a.b.json": json.dumps(parse),
        "pdfs/cs-1872.pdf": "not needed",
    }
    write_files(folder, files)
    return folder


def write_aa_lcr(folder):
    files = {
        "AA-LCR_Dataset.csv": ",document_category,document_set_id,question_id,question,answer,"
        "data_source_filenames\n"
        "0,Legal,set,1,Who?,Ay,z.txt;Ba\u015fak.txt\n1,Legal,set,2,What?,Be,z.txt;gone.txt\n",
        ARCHIVE: b"",
    }
    decomposed = unicodedata.normalize("NFD", "Ba\u015fak.txt").encode()
    stand_in = "#" * len(decomposed)
    with zipfile.ZipFile(archive := write_files(folder, files)[ARCHIVE], "w") as members:
        for name, text in {stand_in: "second", "z.txt": "first", "../../../../out.txt": "unused"}.items():
            members.writestr(f"lcr/Legal/set/{name}", text)
    # As published: UTF-8 names without the flag, which `zipfile` would set.
    archive.write_bytes(archive.read_bytes().replace(stand_in.encode(), decomposed))
    return folder


def write_longbench(folder, answer="B"):
    choices = {f"choice_{letter}": f"option {letter}" for letter in "ABCD"}
    shared = {"domain": "QA", "sub_domain": "Legal", "difficulty": "hard", "answer": answer, **choices}
    rows = [
        {"_id": f"id{number}", "question": f"Which {number}?", "length": length, "context": context, **shared}
        for number, (length, context) in enumerate([("long", "长文 {{ x }}\n")] * 2 + [("short", "brief")])
    ]
    write_files(folder, {"data.json": json.dumps(rows)})
    return folder


def direct_prompt(item):
    documents = [Document(name, path.read_text()) for name, path in item.corpus.files]
    return template(item.task.direct_prompt).render(documents=documents, task=item.task)


def test_officeqa_v2_cites_its_parses_and_says_that_a_part_is_no_whole(tmp_path):
    dataset = OfficeQAProV2(name="v2", data_dir=write_officeqa_v2(tmp_path)).load()
    (item,) = dataset.items
    assert (item.task.id, item.key.answer) == ("qid_7", "$216,370.50")
    assert (item.key.sources, item.corpus.names) == (
        ("cs-1872.json", "a.b.json"),
        ("a.b.json", "cs-1872.json"),
    )
    assert list(dataset.checksums) == ["officeqa_pro_v2.csv"]
    assert "not comparable" in dataset.notes[0]


def test_aa_lcr_keeps_the_order_of_its_documents(tmp_path):
    dataset = AALCR(name="aa_lcr", data_dir=write_aa_lcr(tmp_path)).load()
    whole, lacking = dataset.items
    prompt = direct_prompt(whole)
    assert prompt.startswith(
        "BEGIN INPUT DOCUMENTS\n\nBEGIN DOCUMENT 1:\nfirst\nEND DOCUMENT 1\n\n"
        "BEGIN DOCUMENT 2:\nsecond\nEND DOCUMENT 2\n\nEND INPUT DOCUMENTS\n\n"
    )
    assert prompt.endswith("\n\nSTART QUESTION\n\nWho?\n\nEND QUESTION\n")
    assert (whole.problem, whole.cluster, whole.categories) == (None, "set", {"document_category": "Legal"})
    assert "'gone.txt'" in lacking.problem
    assert "1.1" in dataset.notes[0]


def test_real_aa_lcr_prompts_have_the_published_length():
    folder = shared_data("aa-lcr")
    items = AALCR(name="aa_lcr", data_dir=folder).load().items
    assert [item.task.id for item in items if item.problem] == ["98", "99"]
    assert (len(items), len({item.cluster for item in items})) == (100, 30)
    with (folder / "AA-LCR_Dataset.csv").open(encoding="utf-8") as file:
        published = [int(row["input_tokens"]) for row in csv.DictReader(file)]
    assert all(0 < items[n].task.whole_prompt_tokens - published[n] < 200 for n in range(97))
    # The instruction is worded differently.
    assert all(0 < count_tokens(direct_prompt(items[n])) - published[n] < 25 for n in (0, 50, 90))


def test_longbench_writes_each_context_once(tmp_path):
    first, second = LongBenchV2(name="lb", data_dir=write_longbench(tmp_path)).load().items
    assert first.corpus is second.corpus
    assert first.cluster == second.cluster
    assert first.categories == {"domain": "QA", "sub_domain": "Legal", "difficulty": "hard", "length": "long"}
    assert "<text>\n长文 {{ x }}\n</text>\n\nWhich 0?\n\n(A) option A\n(B) option B\n" in direct_prompt(first)
    assert len(LongBenchV2(name="lb", data_dir=tmp_path, length="all").load().items) == 3
    with pytest.raises(BadInput, match="no questions with"):
        LongBenchV2(name="lb", data_dir=tmp_path, length="medium").load()


def test_longbench_is_read_again_only_after_a_change(tmp_path, monkeypatch):
    benchmark = LongBenchV2(name="lb", data_dir=write_longbench(tmp_path))
    loaded = benchmark.load()
    with monkeypatch.context() as patch:
        patch.delattr(longbench, "_read_entries")
        assert benchmark.load() == loaded
    write_longbench(tmp_path, answer="C")
    assert benchmark.load().items[0].key.answer == "C"


def test_real_longbench_contexts_are_kept_as_published(tmp_path):
    content = lzma.decompress(shared_data("longbench-v2/data.sample.json.xz").read_bytes())
    write_files(tmp_path, {"data.json": content})
    items = LongBenchV2(name="lb", data_dir=tmp_path).load().items
    assert [
        (item.task.id, item.key.answer, item.corpus.files[0][1].read_bytes().decode()) for item in items
    ] == [
        (row["_id"], row["answer"], row["context"]) for row in json.loads(content) if row["length"] == "long"
    ]


@pytest.mark.parametrize(
    ("benchmark", "write", "name"),
    [(AALCR, write_aa_lcr, ARCHIVE), (LongBenchV2, write_longbench, "data.json")],
)
def test_a_file_that_was_cut_off_is_named(tmp_path, benchmark, write, name):
    file = write(tmp_path) / name
    file.write_bytes(file.read_bytes()[:-40])
    with pytest.raises(BadInput, match=f"{name}.*Download it again"):
        benchmark(name="cut", data_dir=tmp_path).load()
