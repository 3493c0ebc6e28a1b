"""How often the rule graders agree with the model-labelled answers beside this file.

python perf/graders/agreement.py
"""

import json
import time
from collections import Counter
from pathlib import Path

from evaluators.scoring.answers import RuleGrader
from evaluators.scoring.choice import ChoiceGrader
from evaluators.scoring.numeric import NumericGrader
from evaluators.scoring.text import TextGrader

GRADERS: dict[str, RuleGrader] = {"numeric": NumericGrader(), "choice": ChoiceGrader(), "text": TextGrader()}


def main() -> None:
    for file in sorted(Path(__file__).parent.glob("*.jsonl")):
        cases = [json.loads(line) for line in file.read_text(encoding="utf-8").splitlines()]
        agreed: Counter[str] = Counter()
        started = time.process_time()
        for case in cases:
            grader = GRADERS[case["grader"]]
            is_right = grader.score(case["key"], case["answer"], case["question"])[grader.metrics[0]]
            if bool(is_right) == case["right"]:
                agreed[case["grader"]] += 1
            else:
                print(f"  {case['answer']!r} for {case['key']!r} is {'right' if case['right'] else 'wrong'}")
        sizes = Counter(case["grader"] for case in cases)
        shares = ", ".join(f"{name} {agreed[name]}/{size}" for name, size in sizes.items())
        seconds = time.process_time() - started
        print(f"{file.name}: {agreed.total() / len(cases):.1%} ({shares}) in {seconds:.2f} CPU seconds")


if __name__ == "__main__":
    main()
