"""Writes the page as a file that works offline, with the answer to each of its questions packed inside."""

import base64
import gzip
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

import orjson
from tqdm import tqdm

from evaluators.reports.leaderboard import cell_tables
from evaluators.reports.lookup import FoundEpisode
from evaluators.reports.notes import board_notes
from evaluators.reports.page.content import PLOTS, Content
from evaluators.reports.page.document import document
from evaluators.reports.page.episode import EpisodeWriter, Json, withheld
from evaluators.reports.tables import as_html
from evaluators.traces import Trace, read_traces

# If the traces are larger than this, they go into files beside the page, so that the page opens quickly.
MOST_INLINE_BYTES = 20 << 20
# Episodes are packed in batches of about this much JSON. The page unpacks a whole batch to show one.
_BATCH_BYTES = 4 << 20
_MOST_MESSAGE_BYTES = 24_000
_PICTURE_PIXELS = 720


def write_page(content: Content, page: Path) -> list[Path]:
    """Writes the report, and returns the page's path and that of any folder of traces."""
    side_folder = page.with_name(f"{page.stem}_traces")
    # Delete an earlier report's traces, which may hold gated content that this report leaves out.
    for old in side_folder.glob("traces-*.js"):
        old.unlink()
    if side_folder.is_dir() and not any(side_folder.iterdir()):
        side_folder.rmdir()
    places: list[list[str]] = []
    inline: dict[int, str] = {}
    is_large = False
    for number, batch in enumerate(_batches(content)):
        places.append(list(batch))
        inline[number] = _packed(batch)
        if is_large := is_large or sum(map(len, inline.values())) > MOST_INLINE_BYTES:
            side_folder.mkdir(exist_ok=True)
            while inline:
                # The batch is a script, because a page that is opened from disk may not fetch other files.
                own, packed = inline.popitem()
                (side_folder / f"traces-{own}.js").write_text(f'addBatch({own}, "{packed}");\n')
    answers = {orjson.dumps(each).decode(): _packed(content.answer(*each)) for each in content.questions()}
    answers['["batches"]'] = _packed(places)
    packed_page = {"answers": answers, "batches": inline, "folder": quote(side_folder.name)}
    plain_tables = as_html(cell_tables(content.board), board_notes(content.board))
    page.write_text(document(packed_page, plain_tables), encoding="utf-8")
    return [page, *[side_folder] * is_large]


def write_plots(content: Content, folder: Path, form: str) -> None:
    """Saves each benchmark's plots, for its first metric."""
    copies: Counter[str] = Counter()
    for benchmark in content.overview()["benchmarks"]:
        # Different titles can give the same file name, as seed=1 and seed=-1 do.
        stem = re.sub(r"\W+", "_", benchmark["title"])[:150]
        copies[stem.casefold()] += 1
        stem += f"-{copies[stem.casefold()]}" * (copies[stem.casefold()] > 1)
        for name in PLOTS if benchmark["metrics"] else ():
            if file := content.plot_file(benchmark["title"], name, benchmark["metrics"][0], form):
                (folder / f"{stem}-{name}.{form}").write_bytes(file)


def _packed(value: object) -> str:
    """Encodes a value as gzipped JSON in base64."""
    return base64.b64encode(gzip.compress(orjson.dumps(value), compresslevel=3, mtime=0)).decode()


def _batches(content: Content) -> Iterator[dict[str, orjson.Fragment]]:
    batch, size = {}, 0
    total = sum(len(row.standing.results.all_rows) for row in content.board.rows)
    for episode_id, episode in tqdm(_episodes(content), "Traces", total, delay=2, leave=False, disable=None):
        encoded = orjson.dumps(episode)
        batch[episode_id] = orjson.Fragment(encoded)
        if (size := size + len(encoded)) > _BATCH_BYTES:
            yield batch
            batch, size = {}, 0
    if batch:
        yield batch


def _episodes(content: Content) -> Iterator[tuple[str, Json]]:
    tasks = content.tasks.to_pylist()
    by_store: dict[int, dict[str, FoundEpisode]] = defaultdict(dict)
    for row in content.board.rows:
        results = row.standing.results
        for each in results.all_rows.drop_columns(["roles", "categories"]).to_pylist():
            episode = FoundEpisode(results, content.board.keys, each, tasks[each["task"]])
            if content.is_open(row):
                by_store[each["store"]].setdefault(episode.id, episode)
            else:
                yield episode.id, withheld(episode)
    for place, left in by_store.items():
        writer = EpisodeWriter(content.stores[place], _MOST_MESSAGE_BYTES, _PICTURE_PIXELS)
        for trace in read_traces(writer.store, list(left)):
            yield trace.episode_id, writer.written(left.pop(trace.episode_id), trace)
        for episode in left.values():
            yield episode.id, writer.written(episode, Trace(episode.id, []))
