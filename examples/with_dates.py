"""LongHarness with another prompt and one more tool."""

from datetime import date

from harnessgrid import Arguments, Episode, LongHarness, Tool


class DaysBetween(Arguments):
    """Count the days from one date to another."""

    start: date
    end: date


async def days_between(arguments: DaysBetween) -> str:
    return str((arguments.end - arguments.start).days)


class WithDates(LongHarness):
    def instructions(self, episode: Episode) -> str:
        return f"{super().instructions(episode)}\n\nNever count days yourself. Call days_between."

    def extra_tools(self, episode: Episode) -> list[Tool]:
        return [Tool("days_between", DaysBetween, days_between)]
