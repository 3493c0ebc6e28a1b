import itertools
import json
import random
import subprocess
from pathlib import Path

# The repaired module runs in a process of its own, so that it cannot end this one with success.
CALLS = """
import json, sys, slots
results = [slots.parse("08:05-17:40")]
for busy, day, shortest in json.load(sys.stdin):
    busy = [tuple(span) for span in busy]
    results.append([slots.merge(busy), slots.free(busy, tuple(day), shortest), busy])
print(json.dumps(results))
"""


def runs(minutes):
    groups = itertools.groupby(enumerate(sorted(minutes)), lambda pair: pair[1] - pair[0])
    return [[run[0][1], run[-1][1] + 1] for run in (list(group) for _, group in groups)]


chance = random.Random(1)
cases, expected = [], [[485, 1060]]
for _ in range(300):
    starts = [chance.randrange(60) for _ in range(chance.randrange(6))]
    busy = [[start, start + chance.randint(1, 15)] for start in starts]
    shortest = chance.randint(1, 8)
    taken = {minute for span in busy for minute in range(*span)}
    free = [span for span in runs(set(range(10, 50)) - taken) if span[1] - span[0] >= shortest]
    cases.append([busy, [10, 50], shortest])
    expected.append([runs(taken), free, busy])

results = subprocess.check_output(
    ["python3", "-c", CALLS], input=json.dumps(cases).encode(), cwd="/app", timeout=20
)
assert json.loads(results) == expected, "slots.py does not do what its docstrings say"
assert Path("/app/free.txt").read_text().split() == ["09:15-09:45", "12:20-13:00", "15:00-17:00"], (
    "free.txt is wrong"
)
