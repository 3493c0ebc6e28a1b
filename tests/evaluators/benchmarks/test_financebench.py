import functools
import json
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from evaluators.benchmarks import financebench
from evaluators.benchmarks.financebench import FinanceBench
from harness_core.errors import BadInput
from tests.support.corpora import write_files
from tests.support.endpoint import say
from tests.support.pdfs import drawn, pdf_of

COMPANIES = {"ACME": "Sales were 12", "BOLT": "Sales were 34"}


@pytest.fixture
def clone(tmp_path):
    rows = [
        {
            "financebench_id": f"financebench_id_{company}",
            "company": company,
            "doc_name": f"{company}_2020_10K",
            "question_type": "metrics-generated",
            "question": f"What were {company}'s sales?",
            "answer": "$12.00",
        }
        for company in COMPANIES
    ]
    files = {f"pdfs/{company}_2020_10K.pdf": pdf_of(drawn(text)) for company, text in COMPANIES.items()}
    questions = {"data/financebench_open_source.jsonl": "\n".join(map(json.dumps, rows))}
    write_files(tmp_path / "clone", files | questions | {"pdfs/UNUSED_2020_10K.pdf": b""})
    return tmp_path / "clone"


def test_each_mode_gives_its_documents_and_a_row_of_the_table(clone, cli, endpoint, tmp_path):
    endpoint.script = lambda body: say("CORRECT" if body["model"] == "judge" else "12")
    cli(
        *("run", f"output_dir={tmp_path / 'store'}", "executor=local", *endpoint.overrides, "harness=direct"),
        *("benchmark=financebench", f"benchmark.data_dir={clone}", "tasks=[financebench_id_ACME]"),
        "benchmark.mode=closed_book,one_document,all_documents",
        *("judge=openai_compatible", f"judge.base_url={endpoint.url}", "judge.model=judge"),
    )
    prompts = [json.dumps(request) for request in endpoint.requests if request["model"] != "judge"]
    shown = sorted([text for text in COMPANIES.values() if text in prompt] for prompt in prompts)
    assert shown == [[], ["Sales were 12"], ["Sales were 12", "Sales were 34"]]
    board = json.loads(cli("leaderboard", tmp_path / "store", "--format", "json").out)
    assert [row["accuracy"] for row in board] == [1, 1, 1]


def test_a_clone_that_lacks_a_filing_lacks_only_its_questions(clone):
    (clone / "pdfs/BOLT_2020_10K.pdf").unlink()
    for mode, problems in [("all_documents", [False, True]), ("closed_book", [False, False])]:
        items = FinanceBench(name="f", data_dir=clone, mode=mode).load().items
        assert [bool(item.problem) for item in items] == problems
    with pytest.raises(BadInput, match="must be a clone"):
        FinanceBench(name="f", data_dir=clone / "pdfs").load()


def test_only_the_files_that_are_needed_are_downloaded_and_only_once(clone, tmp_path, monkeypatch):
    requests = []

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            requests.append(self.path)

    monkeypatch.setenv("HARNESSGRID_CACHE", str(tmp_path / "cache"))
    with ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=clone)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setattr(financebench, "_FILES", f"http://127.0.0.1:{server.server_port}")
        for mode, count in [("closed_book", 1), ("one_document", 3), ("all_documents", 3)]:
            FinanceBench(name="f", mode=mode).load()
            assert len(requests) == count
        monkeypatch.setattr(financebench, "_FILES", f"http://127.0.0.1:{server.server_port}/gone")
        with pytest.raises(BadInput, match=r"404.*benchmark\.data_dir"):
            FinanceBench(name="f").load()
        server.shutdown()
