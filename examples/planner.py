"""A second backbone writes a plan, and the cell's own backbone follows it."""

from dataclasses import replace

from harnessgrid import Answer, Backbone, Episode, Harness, Message, React


class Planner(Harness):
    planner: Backbone

    async def run(self, episode: Episode) -> Answer:
        question = episode.task.question
        request = [Message("user", f"List the steps that would answer this. Do not answer it.\n\n{question}")]
        plan = await episode.for_role("planner", backbone=self.planner).ask_model(request)
        task = replace(episode.task, question=f"{question}\n\nA plan to follow:\n{plan.message.text}")
        return await React().run(episode.for_role("worker", task=task))
