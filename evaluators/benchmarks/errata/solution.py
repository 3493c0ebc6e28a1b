"""A question's answer key, and the sources of difficulty that it meets."""

from functools import cached_property, partial

from evaluators.benchmarks.errata.bulletin import Bulletin, Figure, Notice
from evaluators.benchmarks.errata.chains import Chain, Reader, follow, is_turned
from evaluators.benchmarks.errata.printing import notice_text
from evaluators.benchmarks.generated import document_name
from evaluators.scoring.grader import Key


class Solution:
    def __init__(self, bulletin: Bulletin, chain: Chain) -> None:
        self._bulletin, self._chain = bulletin, chain
        self._issue = bulletin.last_issue if chain.as_of is None else chain.as_of
        self._truth = partial(bulletin.as_known, issue=self._issue)
        *self._compared, self._inputs = follow(chain.steps, self._truth)
        self._figures = [*(figure for step in self._compared for figure in step), *self._inputs]
        self._answer = chain.answer(self._truth)
        self._first_printed = chain.answer(bulletin.provisional.__getitem__)

    def is_telling(self) -> bool:
        """Whether no shortcut gives the answer: first prints, last prints, or ignoring the date."""
        bulletin, chain = self._bulletin, self._chain
        if self._answer is None or self._first_printed in (None, self._answer):
            return False
        if not bulletin.publication.corrections:  # The control, in which the tables are all there is.
            return True
        shortcuts: list[Reader] = [
            bulletin.settled.__getitem__,
            partial(bulletin.as_last_printed, issue=self._issue),
        ]
        if chain.as_of is not None:
            shortcuts.append(partial(bulletin.as_known, issue=bulletin.last_issue))
        return all(chain.answer(shortcut) != self._answer for shortcut in shortcuts)

    @cached_property
    def late_finds(self) -> int | None:
        """How often a reader who follows every lead must go back to an earlier step to get the answer.

        This reader knows of a misdated notice only once a step has come to the figure that its text names.
        `None` means that the reader ends with a wrong answer, so the question would be unfair.
        """
        bulletin, steps = self._bulletin, self._chain.steps
        missed = set(bulletin.misdated)
        reader = partial(self._truth, missed=missed)
        if self._chain.answer(reader) == self._answer:
            return 0
        count, done = 0, 0
        while done < len(steps):
            done += 1
            followed = follow(steps[:done], reader)
            found = missed & {
                notice
                for figure in followed[-1]
                for notice in bulletin.corrections.get(figure, ())
                if figure.month in notice.printed_months
            }
            missed -= found
            if found and follow(steps[:done], reader) != followed:
                count, done = count + 1, 0
        return count if self._chain.answer(reader) == self._answer else None

    def key(self) -> Key:
        """The evidence is the notices alone, since any print after the first serves for a figure."""
        notices = [each for notice in self._notices() for each in (notice, *notice.sequels)]
        evidence = tuple(
            (document_name(notice.issue), notice_text(self._bulletin, notice))
            for notice in notices
            if notice.issue <= self._issue
        )
        sources = tuple(sorted({document for document, _ in evidence}))
        return Key(self._answer or "", self._first_printed, sources, evidence)

    def categories(self) -> dict[str, str]:
        bulletin, notices = self._bulletin, self._notices()
        turned = sum(is_turned(step, bulletin, self._truth) for step in self._compared)
        spans = [range(step[0].month, step[-1].month + 3) for step in [*self._compared, self._inputs]]
        issues = [[issue for issue in span if issue in bulletin.orders] for span in spans]
        delays = [notice.issue - bulletin.prints[notice.months[-1]][-1] for notice in notices]
        sequels = {each.kind for notice in notices for each in notice.sequels if each.issue <= self._issue}
        has: dict[str, bool] = {
            "as_of": self._chain.as_of is not None,
            **{
                str(form): any(notice.kind == form for notice in notices)
                for form in bulletin.publication.forms
            },
            "withdrawn": "withdrawal" in sequels,
            "misdated": any(notice.printed_months != notice.months for notice in notices),
            "by_table_number": any(notice.cited_issue is not None for notice in notices),
            "renamed": any(
                bulletin.name(f.port) != bulletin.name(f.port, self._issue) for f in self._figures
            ),
            "stale_reprints": any(map(self._has_stale_reprint, self._figures)),
            "table_moves": any(bulletin.orders[own[0]] != bulletin.orders[own[-1]] for own in issues),
            "missing_issues": any(len(own) < len(span) for own, span in zip(issues, spans, strict=True)),
        }
        share_corrected = sum(self._truth(each) != bulletin.settled[each] for each in self._figures) / len(
            self._figures
        )
        # The first issues have too few months behind them to fill a window, which says nothing of difficulty.
        windows = [bulletin.windows[issue] for own in issues for issue in own]
        lengths = [len(window) for window in windows if window.start]
        return {
            "inputs": str(len(self._inputs)),
            "depth": str(len(self._compared)),
            "steps_turned": str(turned),
            "late_finds": str(self.late_finds),
            "corrections": f"{share_corrected:.1f}",
            "longest_delay": str(-(-max(delays, default=0) // 12) * 12),
            "window": str(min(lengths, default=bulletin.publication.window[0])),
            **{name: "yes" if is_there else "no" for name, is_there in has.items()},
        }

    def _notices(self) -> list[Notice]:
        found = (notice for figure in self._figures for notice in self._bulletin.corrections.get(figure, ()))
        return [notice for notice in dict.fromkeys(found) if notice.issue <= self._issue]

    def _has_stale_reprint(self, figure: Figure) -> bool:
        review = self._bulletin.reviews.get((figure.port, figure.month // 12), self._issue + 1)
        return review <= self._issue and self._bulletin.as_reviewed(figure) != self._bulletin.as_known(
            figure, review
        )
