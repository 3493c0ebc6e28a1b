"""The same episodes on Inspect AI's own ReAct agent, with its default settings.

    python inspect_peer.py BASE_URL EPISODES ANSWER LOG_FOLDER

It runs in an environment of its own, so it imports nothing of ours. Its search returns fixed text at no cost.
"""

import sys

import inspect_ai
from inspect_ai.agent import react
from inspect_ai.dataset import Sample
from inspect_ai.model import get_model
from inspect_ai.scorer import match
from inspect_ai.tool import ToolDef

# About as long as what harnessgrid's search returns. The benchmark prints the size of both sides' requests.
FOUND = "| Excise tax receipts | 12,408 | 977 | 3,150 | 86 |\n" * 22


async def search(query: str) -> str:
    return f"Passages for {query}:\n{FOUND}"


def main(base_url: str, episodes: str, answer: str, log_folder: str) -> None:
    tool = ToolDef(search, description="Find passages.", parameters={"query": "The words to look for."})
    samples = [Sample(f"Question {number}", target=answer) for number in range(int(episodes))]
    task = inspect_ai.Task(samples, solver=react(tools=[tool]), scorer=match())
    model = get_model("openai-api/local/scripted", base_url=base_url, api_key="none")
    log = inspect_ai.eval(task, model=model, log_dir=log_folder, display="none")[0]
    if not log.results or log.results.scores[0].metrics["accuracy"].value != 1:
        sys.exit(f"Inspect AI did not answer every question: {log.error}")


if __name__ == "__main__":
    main(*sys.argv[1:])
