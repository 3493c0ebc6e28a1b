#!/bin/bash
cd /app
python3 - <<'END'
from pathlib import Path

source = Path("slots.py").read_text()
for wrong, right in [
    ("int(end[0]) * 60 + int(start[1])", "int(end[0]) * 60 + int(end[1])"),
    ("spans.sort()", "spans = sorted(spans)"),
    ("start < merged", "start <= merged"),
    ("[0], end)", "[0], max(end, merged[-1][1]))"),
    ("in merge(busy):", "in [*merge(busy), (day[1], day[1])]:\n        start = min(start, day[1])"),
    ("> shortest", ">= shortest"),
    ("cursor = end", "cursor = max(cursor, end)"),
]:
    source = source.replace(wrong, right)
Path("slots.py").write_text(source)

import slots

with open("free.txt", "w") as file:
    for span in slots.free([slots.parse(line) for line in open("monday.txt")], (540, 1020), 30):
        print("-".join("%02d:%02d" % divmod(minute, 60) for minute in span), file=file)
END
