"""LongHorizon's settings, and what the runner must know about the agents that play its roles."""

from pydantic import PositiveInt

from harness_core.backbones.backbone import Backbone
from harness_core.budget import Budget
from harness_core.episode import Episode
from harness_core.harnesses.harness import ON_A_CORPUS, Uses
from harness_core.harnesses.longhorizon.roles import ExecutorRole, Overseer, Role
from harness_core.harnesses.longhorizon.rounds import Rounds
from harness_core.harnesses.mcp_harness import McpHarness
from harness_core.sandboxes.sandbox import Mount
from harness_core.task import Answer, World
from harness_core.tools.mcp.client import connected


class LongHorizon(McpHarness):
    """Rounds of a manager, an executor and an auditor, around a state that only audits can confirm."""

    # The most rounds of manager, executor and auditor in one episode.
    rounds: PositiveInt = 25
    # This many rounds in a row without progress end the episode. `null` uses all the rounds, as the reference
    # implementation does.
    patience: PositiveInt | None = 3
    # The role that keeps the task's state and decides what is done next.
    manager: Overseer = Overseer()
    # The role that does the work that the manager asks for.
    executor: ExecutorRole = ExecutorRole()
    # The role that checks the executor's work.
    auditor: Overseer = Overseer()

    async def run(self, episode: Episode) -> Answer:
        async with connected(episode, self.mcp_servers):
            return await Rounds(self, episode).run()

    def works_in(self, world: World) -> bool:
        """It skips closed-book questions, where an auditor would have nothing to inspect."""
        return world != "closed_book" and all(role.agent.works_in(seen) for role, seen in self._worlds(world))

    def uses(self, world: World) -> Uses:
        return self.executor.uses(world) | self.auditor.uses(world) | (self.manager.uses(world) - ON_A_CORPUS)

    def most_turns(self, budget: Budget, world: World) -> int | None:
        turns = [role.agent.most_turns(role.budget.over(budget), world) for role in self._roles.values()]
        return None if None in turns else self.rounds * sum(filter(None, turns))

    def backbones(self, backbone: Backbone) -> list[Backbone]:
        called: list[Backbone] = []
        for role in self._roles.values():
            for each in role.agent.backbones(role.backbone or backbone):
                if not any(each is known for known in called):
                    called.append(each)
        return called

    def check(self, backbone: Backbone, world: World) -> None:
        for role, seen in self._worlds(world):
            role.agent.check(role.backbone or backbone, seen)

    def mounts(self, episode: Episode) -> list[Mount]:
        needed = (role.agent.mounts(role.view(episode, name)) for name, role in self._roles.items())
        return list(dict.fromkeys(mount for mounts in needed for mount in mounts))

    @property
    def _roles(self) -> dict[str, Role]:
        return {"manager": self.manager, "executor": self.executor, "auditor": self.auditor}

    def _worlds(self, world: World) -> list[tuple[Role, World]]:
        """Each role with its kind of task. The manager sees no screen, so its backbone needs no vision."""
        unseen: World = "shell" if world == "desktop" else world
        return [(self.manager, unseen), (self.executor, world), (self.auditor, world)]
