"""A vote over k ReAct runs, made in parallel."""

import asyncio
from collections import Counter

from harnessgrid import Answer, Ended, Episode, Harness, Outcome, React


class Vote(Harness):
    k: int = 5

    async def run(self, episode: Episode) -> Answer:
        async with asyncio.TaskGroup() as group:
            voters = [group.create_task(vote(episode.for_role(f"voter_{n}"))) for n in range(self.k)]
        votes = Counter(voter.result() for voter in voters if voter.result())
        episode.note("votes", votes=dict(votes))
        if not votes:
            raise Ended(Outcome.NO_ANSWER, "no voter answered")
        return Answer(votes.most_common(1)[0][0])


async def vote(voter: Episode) -> str:
    try:
        return (await React().run(voter)).text
    except Ended:
        # A voter that runs out of turns abstains. Catching `Ended` cannot hide a provider's outage: the
        # episode is then left unfinished, and the next run continues it.
        return ""
