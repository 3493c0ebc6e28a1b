"""Indexes a folder of text files with bm25s, saves the index, and searches it once.

python bm25s_peer.py CORPUS INDEX_FOLDER QUERY
"""

import sys
from pathlib import Path

import bm25s

_PASSAGE_CHARACTERS = 2000


def main(corpus: str, index_folder: str, query: str) -> None:
    passages = []
    for path in sorted(Path(corpus).iterdir()):
        text = path.read_text()
        passages += [text[at : at + _PASSAGE_CHARACTERS] for at in range(0, len(text), _PASSAGE_CHARACTERS)]
    index = bm25s.BM25()
    index.index(bm25s.tokenize(passages, show_progress=False), show_progress=False)
    index.save(index_folder)
    print(index.retrieve(bm25s.tokenize(query), k=10))


if __name__ == "__main__":
    main(*sys.argv[1:])
