"""Small indexed corpora."""

from harness_core.corpus.corpus import Corpus
from harness_core.corpus.retrievers.bm25.retriever import BM25
from harness_core.corpus.source import CorpusSource


def write_files(folder, files):
    """`files` maps names to text or bytes. Returns their paths by name."""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return {name: folder / name for name in files}


def corpus_of(folder, files, *, plain=False):
    source = CorpusSource.of_files(write_files(folder / "documents", files))
    return Corpus.open(BM25(name="bm25", plain=plain).build(source))


MONTHS = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"]


def periodical(revised_in=8, window=6):
    """Twelve issues, each with the last few months. One issue revises the figure for May."""
    files = {}
    for issue in range(1, 13):
        rows = [
            f"| {name} 1960 | {'4,400 r' if name == 'May' and issue >= revised_in else 4095 + month} |"
            for month, name in enumerate(MONTHS, 1)
            if issue - window < month <= issue
        ]
        table = "\n".join(["Table 1. Wool exports\n\n| Month | Tonnes |\n| --- | --- |", *rows])
        files[f"bulletin_1960_{issue:02}.txt"] = table
    return dict(reversed(files.items()))
