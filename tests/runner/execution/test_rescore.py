"""Grades follow the user's grader and answer keys."""

import pytest

import harnessgrid
from tests.support.sweeps import solver, write_benchmark

GRADER = """
from harnessgrid import Grade, Grader

class Mine(Grader):
    def grade(self, submission):
        return {}
"""


@pytest.fixture
def lab(tmp_path, endpoint, cli, monkeypatch):
    """Four questions under `direct`, which gets all but q0 right."""

    class Lab:
        store, questions = tmp_path / "store", tmp_path / "questions.csv"
        overrides = (*endpoint.overrides, *write_benchmark(tmp_path, 4), "harness=direct", "executor=local")

        def run(self, *more, **options):
            return cli("run", *self.overrides, f"output_dir={self.store}", *more, **options)

        def score(self, *more, **options):
            return cli("score", self.store, *more, **options)

        def edit(self, old, new):
            self.questions.write_text(self.questions.read_text().replace(old, new))

        def grader(self, result):
            (tmp_path / "grading.py").write_text(GRADER.format(result))
            return "benchmark.grader=grading.Mine"

        def column(self, name):
            return harnessgrid.load(self.store).leaderboard()[name].to_pylist()

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    endpoint.script = solver
    return Lab()


def test_an_edited_grader_grades_again_under_run_and_score(lab, endpoint):
    lab.run(lab.grader('Grade({"accuracy": 0.25})'))
    lab.run(lab.grader('Grade({"accuracy": 0.5})'))
    assert lab.column("accuracy") == [0.5]
    lab.grader('Grade({"accuracy": 1})')
    lab.score()
    assert (lab.column("accuracy"), endpoint.replies) == ([1], 4)
    assert harnessgrid.load(lab.store).episodes()["accuracy"].to_pylist() == [1] * 4


@pytest.mark.parametrize(
    ("result", "message"),
    [
        ("1 / 0", "ZeroDivisionError at grading.py, line 6"),
        ("None", "must return a Grade"),
        ('Grade({"f1": 1})', "but its `metrics` are ['accuracy']"),
        ('Grade({"accuracy": 100})', "between 0 and 1"),
    ],
)
def test_a_graders_mistake_is_a_failed_grading(lab, result, message):
    assert message in lab.run(lab.grader(result), status=1).err
    lab.score(status=1)
    assert (lab.column("scored"), lab.column("failed")) == ([0], [4])


def test_a_grading_that_failed_is_tried_again(lab, tmp_path):
    lab.run(lab.grader('Grade({"accuracy": float(open("score.txt").read())})'), status=1)
    (tmp_path / "score.txt").write_text("1")
    lab.score()
    lab.score()
    assert (lab.column("accuracy"), lab.column("failed")) == ([1], [0])


def test_score_takes_a_corrected_key_even_beside_a_new_question(lab, endpoint):
    lab.run()
    lab.edit("q0,What is figure 0?,100", "q9,What is figure 9?,1\nq0,What is figure 0?,7")
    assert "changed for 1 of 4" in lab.score().err
    assert (lab.column("exact_match"), endpoint.replies) == ([1], 4)


def test_a_grown_benchmark_has_one_row_an_episode_with_the_latest_key(lab):
    lab.run()
    lab.edit("q0,What is figure 0?,100", "q9,What is figure 9?,109\nq0,What is figure 0?,7")
    lab.run()
    episodes = harnessgrid.load(lab.store).episodes().sort_by("task_id")
    assert episodes["task_id"].to_pylist() == ["q0", "q1", "q2", "q3", "q9"]
    assert episodes["exact_match"].to_pylist() == [1] * 5


def test_a_key_for_other_documents_is_not_taken(lab, tmp_path):
    lab.run()
    lab.edit(",101", ",5")
    (tmp_path / "corpus" / "figures.txt").write_text("Figure 1 is 5.")
    lab.score()
    assert lab.column("exact_match") == [0.75]
    assert "None of these questions" in lab.score(f"benchmark.questions={lab.questions}", status=2).err


def test_score_needs_no_data_unless_the_keys_were_edited(lab, tmp_path):
    lab.run()
    (tmp_path / "corpus").rename(tmp_path / "moved")
    lab.score()
    lab.edit(",100", ",7")
    assert "may have changed" in lab.score(status=2).err
    lab.score(f"benchmark.corpus={tmp_path / 'moved'}")
    lab.questions.unlink()
    lab.score()
    assert lab.column("exact_match") == [1]


def test_a_file_that_the_users_module_reads_is_read_again_in_the_same_process(lab, tmp_path):
    choice = lab.grader('Grade({"accuracy": SCORE})\n\nSCORE = float(open("score.txt").read())')
    for score in (0, 1):
        (tmp_path / "score.txt").write_text(str(score))
        lab.run(choice)
        assert lab.column("accuracy") == [score]
