"""Settings, benchmarks and graders as users write them, mistakes included."""

from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta

import pytest
from pydantic import BaseModel

import harnessgrid
from harnessgrid import Answer, Arguments, BadInput, CorpusSource, Dataset, Grade, Item, Key, Task, Tool


class Echo(harnessgrid.Harness):
    async def run(self, episode):
        return Answer(episode.task.question)


class Sums(harnessgrid.Benchmark):
    ids: tuple[str | int, ...] = ("a",)
    hint: str = "1"

    def load(self):
        corpus = CorpusSource.of_texts({"a.txt": "Nothing."})
        return Dataset([Item(Task(self.ids[n], "?"), Key("2"), corpus) for n in range(len(self.ids) or 1)])

    def make_grader(self):
        return harnessgrid.NumericGrader()

    async def prepare(self, item, episode, phase):
        episode.task = replace(episode.task, question=self.hint)


@pytest.fixture
def sweep(tmp_path, endpoint):
    def run(harness=Echo, benchmark=Sums, *more):
        common = [*endpoint.overrides, "executor=local"]
        return harnessgrid.run(
            *common, *more, harness=harness, benchmark=benchmark, output_dir=tmp_path / "s"
        )

    return run


def test_a_field_that_prepare_reads_makes_episodes_new(sweep):
    assert sorted(sweep(Echo, Sums, "benchmark.hint=1,2").episodes()["answer"].to_pylist()) == ["1", "2"]


def test_a_field_that_only_load_reads_does_not(sweep):
    first, more = (
        sweep(Echo, Sums(ids=ids)).episodes()["episode_id"].to_pylist() for ids in (["a"], ["a", "b"])
    )
    assert set(first) < set(more)


@pytest.mark.parametrize(
    ("ids", "message"),
    [(("a", "a"), "two tasks have the id 'a'"), ((1,), "id must be text"), ((), "IndexError at test_own_cl")],
)
def test_a_mistake_in_a_benchmark_is_named(sweep, ids, message):
    with pytest.raises(BadInput, match=message):
        sweep(Echo, Sums(ids=ids))


def test_a_setting_may_be_any_data(sweep):
    class Depth(BaseModel):
        levels: int = 1

    class Rich(harnessgrid.Harness):
        prompt: str = "Say ${x}"
        words: frozenset[str] = frozenset()
        wait: timedelta = timedelta(0)
        names: dict[int, str] = {}  # noqa: RUF012
        depth: Depth = Depth()

        async def run(self, episode):
            return Answer(
                f"{self.prompt} {min(self.words, default='')} {self.names.get(1)} {self.depth.levels}"
            )

    changed = Rich(words={"b", "a"}, wait=3, names={1: "one"}, depth=Depth(levels=2))
    assert changed.identity()["words"] == ["a", "b"]
    assert Rich.model_validate(changed.record() | {"_target_": Rich}) == changed
    answers = sweep([Rich, changed]).episodes()["answer"].to_pylist()
    assert sorted(answers) == ["Say ${x}  None 1", "Say ${x} a one 2"]


def test_a_function_is_refused_as_a_setting(sweep):
    class Cleaning(Echo):
        clean: Callable = str.strip

    with pytest.raises(BadInput, match="Fields are for data"):
        sweep(Cleaning)


def test_a_metric_does_not_collide_with_a_column(sweep):
    class Brevity(harnessgrid.Grader):
        @property
        def metrics(self):
            return ("turns",)

        def grade(self, submission):
            return Grade({"turns": 0.5})

    [row] = sweep(Echo, Sums, Brevity).episodes().to_pylist()
    assert (row["turns"], row["metric.turns"]) == (0, 0.5)


def test_a_library_that_a_packages_module_lacks_is_named(sweep, tmp_path, monkeypatch):
    (tmp_path / "my_lab").mkdir()
    (tmp_path / "my_lab/agents.py").write_text("import not_installed_here")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(BadInput, match="No module named 'not_installed_here'"):
        sweep("my_lab.agents.Mine")


def test_none_is_no_answer():
    class Silent(harnessgrid.Harness):
        async def run(self, episode):
            return Answer(None)

    assert harnessgrid.testing.play(Silent(), []).outcome == "no_answer"


def test_a_tool_without_a_docstring_does_not_show_ours():
    class Bare(Arguments):
        word: str

    assert Tool("bare", Bare, None).schema.description == ""
