"""How often the numeric graders agree with people's verdicts on models' real answers to FinanceBench.

python perf/graders/published_verdicts.py FOLDER

FOLDER is a clone of patronus-ai/financebench. Only questions whose key is one number count. The people
allowed for rounding, so the graders allow an error of 2%.
"""

import json
import sys
from pathlib import Path

from evaluators.scoring.numeric import NumericGrader, OfficeQAGrader


def main(folder: Path) -> None:
    files = sorted((folder / "results").glob("*.jsonl"))
    rows = [json.loads(line) for file in files for line in file.read_text(encoding="utf-8").splitlines()]
    rows = [row for row in rows if not isinstance(row["gold_answer"], str)]
    for grader in (NumericGrader(tolerance=0.02), OfficeQAGrader(tolerance=0.02)):
        for parity, half in enumerate(("even", "odd")):
            agreements = [
                grader.score(str(row["gold_answer"]), str(row["model_answer"]), row["question"])[
                    "within_2pct"
                ]
                == (row["label"] == "Correct Answer")
                for row in rows
                if int(row["financebench_id"][-1]) % 2 == parity
            ]
            print(f"{grader.label}, {half} ids: {sum(agreements)} of {len(agreements)}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
