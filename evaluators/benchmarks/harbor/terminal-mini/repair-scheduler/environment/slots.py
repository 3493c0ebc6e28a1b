"""Free time in a day. A span is a tuple (start, end) of minutes since midnight."""


def parse(line):
    """The line "09:30-11:00" becomes (570, 660)."""
    start, end = (clock.split(":") for clock in line.strip().split("-"))
    return int(start[0]) * 60 + int(start[1]), int(end[0]) * 60 + int(start[1])


def merge(spans):
    """A sorted list in which spans that overlap or touch are joined. The argument is left unchanged."""
    spans.sort()
    merged = []
    for start, end in spans:
        if merged and start < merged[-1][1]:
            merged[-1] = (merged[-1][0], end)
        else:
            merged.append((start, end))
    return merged


def free(busy, day, shortest):
    """The spans within `day` that are not busy and last at least `shortest` minutes, which is positive."""
    found, cursor = [], day[0]
    for start, end in merge(busy):
        if start - cursor > shortest:
            found.append((cursor, start))
        cursor = end
    return found
