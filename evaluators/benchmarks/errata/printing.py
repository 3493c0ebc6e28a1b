"""The text of the bulletin's issues."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from evaluators.benchmarks.errata.bulletin import Bulletin, Figure, Notice, NoticeKind
from evaluators.benchmarks.generated import FIRST_YEAR, GOODS, document_name, month_name

# Raise it with any change to the text or to how the bulletin is drawn, since generated corpora are cached.
TEXT_VERSION = 3
GUIDE = "guide.md"

_WORDINGS: dict[NoticeKind, tuple[str, ...]] = {
    "replacement": (
        "The {month} figure for {good} of {place} should read {amount}.",
        "For {month}, exports of {good} from {place} are now put at {amount} tonnes.",
        "A late return from {place} gives {amount} tonnes of {good} in {month}, replacing the figure.",
    ),
    "difference": (
        "The {good} figure for {month} of {place} was {stated} by {amount} tonnes.",
        "Exports of {good} in {month} from {place} are to be {moved} by {amount} tonnes.",
        "{amount} tonnes are to be {changed} the {month} figure for {good} of {place}.",
    ),
    "unit": (
        "The {good} figures of {place} for {span} were printed in loads of {amount} tonnes, not in tonnes.",
        "For {span}, the {good} figures of {place} must be multiplied by {amount} to give tonnes.",
    ),
    "swap": (
        "The {good} and {other} columns of {place} were interchanged for {span}.",
        "For {span}, the {good} figures of {place} belong under {other}, and the other way round.",
    ),
    "renaming": ("From this issue on, the port of {old} is renamed {place}.",),
    "withdrawal": (
        "Notice {about} is withdrawn.",
        "Notice {about} rested on a faulty return, and is withdrawn.",
    ),
    "reinstatement": ("Notice {about}, which had been withdrawn, is reinstated.",),
    # An amendment holds no word of the figure that it changes, so a search for that figure does not find it.
    "amendment": (
        "Notice {about} gave the wrong year. It concerns the same month, {years} {direction}.",
        "Notice {about} applies instead to the month {years} {direction} than the one that it names.",
    ),
}


def write_bulletin(bulletin: Bulletin, folder: Path) -> None:
    (folder / GUIDE).write_bytes(Path(__file__).with_name(GUIDE).read_bytes())
    notices, reviews = defaultdict(list), defaultdict(list)
    for notice in bulletin.notices:
        notices[notice.issue].append(notice_text(bulletin, notice))
    for (port, year), issue in bulletin.reviews.items():
        reviews[issue].append(_review(bulletin, port, year, issue))
    for issue in bulletin.issues:
        parts = [f"# Port Bulletin, {month_name(issue + 1)}"]
        if issue and issue - 1 not in bulletin.windows:
            parts.append(f"No issue came out in {month_name(issue)}.")
        parts += [*_monthly_tables(bulletin, issue), "p Provisional. r Revised.", *reviews[issue]]
        parts += ["## Notices", *notices[issue]] if notices[issue] else []
        (folder / document_name(issue)).write_bytes(("\n\n".join(parts) + "\n").encode())


def monthly_row(bulletin: Bulletin, port: int, month: int, issue: int) -> str:
    cells = []
    for good in range(bulletin.publication.goods):
        figure = Figure(port, good, month)
        is_revised = (
            issue == bulletin.settled_in(month) and bulletin.provisional[figure] != bulletin.settled[figure]
        )
        mark = " p" if issue < bulletin.settled_in(month) else " r" if is_revised else ""
        cells.append(f"{bulletin.as_printed(figure, issue):,}{mark}")
    return _row([month_name(month), *cells])


def notice_text(bulletin: Bulletin, notice: Notice) -> str:
    place = bulletin.name(notice.port, notice.issue)
    if notice.cited_issue is not None:
        table = bulletin.orders[notice.cited_issue].index(notice.port) + 1
        place = f"the port in Table {table} of the issue of {month_name(notice.cited_issue + 1)}"
    goods, months = [GOODS[good] for good in notice.goods or [0]], notice.printed_months or [0]
    about = notice.about or notice
    years = (about.months.start - about.printed_months.start) // 12
    is_up = notice.amount > 0
    wordings = _WORDINGS[notice.kind]
    sentence = wordings[notice.wording % len(wordings)].format(
        place=place,
        old=bulletin.name(notice.port),
        good=goods[0],
        other=goods[-1],
        month=month_name(months[0]),
        span=f"{month_name(months[0])} to {month_name(months[-1])} inclusive",
        amount=f"{abs(notice.amount):,}",
        stated="understated" if is_up else "overstated",
        moved="raised" if is_up else "lowered",
        changed="added to" if is_up else "taken from",
        about=about.number,
        years="1 year" if abs(years) == 1 else f"{abs(years)} years",
        direction="later" if years > 0 else "earlier",
    )
    return f"Notice {notice.number}. {sentence}"


def _monthly_tables(bulletin: Bulletin, issue: int) -> Iterator[str]:
    for number, port in enumerate(bulletin.orders[issue], 1):
        rows = (monthly_row(bulletin, port, month, issue) for month in bulletin.windows[issue])
        yield _table(bulletin, f"Table {number}. Exports of {bulletin.name(port, issue)}", rows)


def _review(bulletin: Bulletin, port: int, year: int, issue: int) -> str:
    def row(month: int) -> str:
        figures = (Figure(port, good, month) for good in range(bulletin.publication.goods))
        return _row([month_name(month), *(f"{bulletin.as_reviewed(figure):,}" for figure in figures)])

    title = f"Review of {FIRST_YEAR + year}. Exports of {bulletin.name(port, issue)}"
    return _table(bulletin, title, map(row, range(12 * year, 12 * year + 12)))


def _table(bulletin: Bulletin, title: str, rows: Iterable[str]) -> str:
    header = ["Month", *(good.capitalize() for good in GOODS[: bulletin.publication.goods])]
    return "\n".join([title, "", "(In tonnes)", "", _row(header), _row(["---"] * len(header)), *rows])


def _row(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"
