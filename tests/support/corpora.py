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
