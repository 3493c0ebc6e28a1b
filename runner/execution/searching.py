"""Finds the one corpus that overrides select."""

from harness_core.corpus.corpus import Corpus
from harness_core.digests import digest
from harness_core.errors import BadInput
from runner.planning.grid import Grid
from runner.planning.plan import load_benchmarks
from runner.storage.indexing_costs import IndexingMeter


def only_corpus(grid: Grid) -> Corpus:
    """Builds its index if the cache lacks it."""
    retrievers = {digest(cell.retriever.record()): cell.retriever for cell in grid.cells}
    benchmarks = load_benchmarks(grid)
    if len(retrievers) > 1 or len(benchmarks) > 1:
        raise BadInput("A search takes one benchmark and one retriever, so neither can be swept.")
    [data] = benchmarks
    sources = {item.corpus.digest: item.corpus for item in data.selected if item.corpus}
    if not sources:
        raise BadInput(f"{data.benchmark.name} has no documents to search.")
    if len(sources) > 1:
        raise BadInput(
            f"The tasks of {data.benchmark.name} have documents of their own. "
            f"Name one, as in tasks={data.selected[0].task.id}"
        )
    return Corpus.open(retrievers.popitem()[1].build(sources.popitem()[1], IndexingMeter()))
