import pytest
from pydantic import ValidationError

from harness_core.backbones.backbone import Backbone
from harness_core.budget import Budget
from harness_core.harnesses.harness import Harness
from harness_core.harnesses.longharness.harness import LongHarness
from harness_core.harnesses.longhorizon.harness import LongHorizon
from harness_core.harnesses.react import React

MAIN, CRITIC = Backbone(name="main", model="a/main"), Backbone(name="critic", model="a/critic")
LONGHARNESS = LongHarness(name="longharness")


def longhorizon(**settings):
    return LongHorizon(name="longhorizon", **settings)


def test_the_published_budgets_are_the_defaults_and_survive_a_partial_setting():
    harness = longhorizon(executor={"budget": {"turns": 5}})
    seconds = [role.budget.seconds for role in (harness.manager, harness.executor, harness.auditor)]
    assert (harness.rounds, seconds) == (25, [300, 1800, 300])


def test_identity_follows_each_roles_agent_backbone_and_budget(monkeypatch):
    changes = [{"backbone": CRITIC}, {"budget": {"turns": 5}}, {"agent": LONGHARNESS}]
    identities = [longhorizon(executor=change).identity() for change in [{}, *changes]]
    monkeypatch.setattr(React, "version", React.version + 1)
    identities.append(longhorizon().identity())
    assert len(set(map(str, identities))) == 5


def test_a_record_builds_the_same_harness():
    harness = longhorizon(executor={"agent": LONGHARNESS}, auditor={"backbone": CRITIC})
    assert Harness.model_validate(harness.record()) == harness


def test_it_names_every_backbone_that_a_role_calls():
    assert longhorizon().backbones(MAIN) == [MAIN]
    assert longhorizon(auditor={"backbone": CRITIC}).backbones(MAIN) == [MAIN, CRITIC]


def test_a_limit_that_the_roles_set_themselves_is_not_the_cells():
    own = {"budget": {"searches": 5}}
    assert "searches" in longhorizon(executor=own).uses("corpus")
    assert "searches" not in longhorizon(executor=own, auditor=own).uses("corpus")


def test_the_bound_on_turns_covers_every_role_in_every_round():
    harness = longhorizon(rounds=4, manager={"budget": {"turns": 2}})
    assert harness.most_turns(Budget(turns=10), "corpus") == 4 * (2 + 10 + 10)
    assert harness.most_turns(Budget(), "corpus") is None


def test_it_works_where_all_its_agents_do():
    assert all(longhorizon().works_in(world) for world in ("corpus", "shell", "desktop"))
    assert not longhorizon(executor={"agent": LONGHARNESS}).works_in("shell")
    assert longhorizon().can_resume("corpus")
    assert not longhorizon().can_resume("shell")


def test_an_auditor_must_be_able_to_hand_in_a_report():
    with pytest.raises(ValidationError, match="react, codex or claude_code"):
        longhorizon(auditor={"agent": LONGHARNESS.record()})


def test_closed_book_questions_are_skipped():
    assert not LongHorizon(name="longhorizon").works_in("closed_book")


def test_a_harness_at_any_depth_is_asked_once_about_the_machine():
    class Broken(React):
        def faults(self):
            return ["not installed"]

        def warnings(self):
            return ["untested"]

    class Wrapper(React):
        inner: Harness

    nested = Wrapper(inner=longhorizon(executor={"agent": Broken()}))
    assert (nested.faults(), nested.warnings()) == (["not installed"], ["untested"])
