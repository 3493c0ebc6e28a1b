"""Search, read and calculate: the same tools and budgets for every corpus harness."""

import asyncio
from functools import partial
from typing import Any

from pydantic import Field

from harness_core.corpus.excerpt import Excerpt
from harness_core.corpus.retrievers.meter import Meter
from harness_core.episode import Episode
from harness_core.tools import Arguments, Refused, Tool
from harness_core.tools.calculator.client import CPU_SECONDS, MODULES, run_python


class Search(Arguments):
    """Find passages by keywords. Put a phrase or number in double quotes to require it as written."""

    query: str
    document: str | None = Field(None, description="A glob on file names, as in *1953*; * is all")


class Read(Arguments):
    """Read lines of a document."""

    document: str = Field(description="The name as search shows it")
    start_line: int | None = None
    end_line: int | None = None
    offset: int | None = Field(None, description="Only where a result gives one")


class Calculate(Arguments):
    __doc__ = f"""Run Python. Returns all that is printed, and the last expression. The only modules are
    {", ".join(MODULES)}. They are imported, and so are Fraction, Decimal and the names in math and
    statistics. It has no files or network and {CPU_SECONDS} seconds, and keeps nothing between calls."""

    code: str


def about_corpus(episode: Episode) -> str:
    """What every harness says about the documents, so that none knows more than another."""
    if not episode.corpus:
        return ""
    # A very small model takes the first name that it sees for the document to search.
    summary = "" if episode.backbone.hints else episode.corpus.summary
    return f"{summary} {episode.task.corpus_note}".strip()


async def search(episode: Episode, arguments: Search) -> str:
    corpus, limit = episode.corpus, episode.budget.searches
    assert corpus is not None
    if limit is not None and episode.used.searches >= limit:
        raise Refused(f"All {limit} searches are used. Read what you have found, or submit your answer.")

    meter = Meter()

    def find() -> tuple[str, dict[str, Any]]:
        hits = corpus.search(arguments.query, arguments.document, meter=meter)
        places = [[hit.document, hit.start_line, hit.end_line] for hit in hits]
        return corpus.describe(hits), {"hits": places}

    async def perform() -> tuple[str, dict[str, Any]]:
        is_quick = corpus.is_quick(arguments.query, arguments.document)
        try:
            return find() if is_quick else await asyncio.to_thread(find)
        finally:
            episode.charge("retriever", meter.tokens, meter.usd)

    # Counted first, so that parallel branches cannot pass the budget together.
    episode.used.searches += 1
    try:
        text, _ = await episode.effect("search", arguments.model_dump(exclude_none=True), perform)
    except Refused:
        episode.used.searches -= 1
        raise
    return text


async def read(episode: Episode, arguments: Read) -> Excerpt:
    corpus, budget = episode.corpus, episode.budget
    assert corpus is not None
    most_tokens = budget.tokens_per_read
    if budget.read_tokens is not None:
        most_tokens = min(most_tokens, budget.read_tokens - episode.used.read_tokens)
    if most_tokens <= 0:
        raise Refused(f"All {budget.read_tokens:,} read tokens are used. Answer from what you have read.")

    async def perform() -> tuple[str, dict[str, Any]]:
        place = arguments.document, arguments.start_line, arguments.end_line
        excerpt = await asyncio.to_thread(corpus.read, *place, most_tokens, arguments.offset or 0)
        return excerpt.text, {
            "document": excerpt.document,
            "start_line": excerpt.start_line,
            "end_line": excerpt.end_line,
            "tokens": excerpt.tokens,
        }

    # Reserved first, so that parallel branches cannot pass the budget together.
    episode.used.read_tokens += most_tokens
    try:
        text, data = await episode.effect("read", arguments.model_dump(exclude_none=True), perform)
    finally:
        episode.used.read_tokens -= most_tokens
    episode.used.read_tokens += data["tokens"]
    return Excerpt(data["document"], data["start_line"], data["end_line"], text, data["tokens"])


async def calculate(episode: Episode, code: str, inputs: dict[str, Any] | None = None) -> tuple[str, bool]:
    """Runs Python with `inputs` as variables. Returns the output or error, and whether it succeeded."""

    async def perform() -> tuple[str, dict[str, Any]]:
        text, succeeded = await run_python(code, inputs)
        return text, {"succeeded": succeeded}

    text, data = await episode.effect("calculate", {"code": code, "inputs": inputs or {}}, perform)
    return text, data["succeeded"]


def corpus_tools(episode: Episode) -> list[Tool[Any]]:
    """The tools `search` and `read` (if there is a corpus) and `calculate`, held to the episode's budget."""

    async def read_text(arguments: Read) -> str:
        return (await read(episode, arguments)).text

    async def calculate_text(arguments: Calculate) -> str:
        return (await calculate(episode, arguments.code))[0]

    on_documents: list[Tool[Any]] = [
        Tool("search", Search, partial(search, episode)),
        Tool("read", Read, read_text),
    ]
    return [*(on_documents if episode.corpus else []), Tool("calculate", Calculate, calculate_text)]
