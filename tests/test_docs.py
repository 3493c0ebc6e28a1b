"""Every command in the manual runs, page by page and in order, and every link leads somewhere.

A `harnessgrid` command is first composed just as it is written. It then runs on one task, with a scripted
endpoint in place of each backbone and generated questions in place of each download. A command of a kind that
this file does not know fails.
"""

import argparse
import importlib
import re
import runpy
import socket
import sys
from functools import partial
from pathlib import Path

import pytest
import yaml

import harnessgrid
from evaluators.benchmarks.revisions.benchmark import Revisions
from harnessgrid import Key, NumericGrader, Outcome, Submission
from runner.cli.main import main
from runner.config.source import ConfigSource
from runner.planning.grid import compose_grid
from tests.support import manual
from tests.support.agent_clis import require_clis, require_installer
from tests.support.desktops import screen_backend
from tests.support.endpoint import call, say, tool_names, tool_results
from tests.support.machine import ROOT, require_program
from tests.support.weavebench import verdict

DOWNLOADED = ("officeqa_pro_v1", "officeqa_pro_v2", "aa_lcr", "longbench_v2")
# These need a virtual machine or images from a registry, so their commands are only composed.
OUT_OF_REACH = {"weavebench", "osworld", "terminal_bench"}
# So is a command with a larger generated corpus than this.
MOST_DOCUMENTS = 100
LOOPBACK_URL = re.compile(r"http://(127\.0\.0\.1|localhost):\d+/v1")


def model(body):
    """Takes the shortest way to an end."""
    tools = tool_names(body)
    if "artifact_checks" in str(body.get("tools")):
        return call("submit", **verdict(1))
    # `doctor` fails a model that never calls a tool.
    if "submit" in tools and {"exec_command", "Bash"} & set(tools):
        return call("submit", answer="42")
    if "search" in tools and not tool_results(body):
        return call("search", query="exports")
    return say("42")


@pytest.fixture
def reader(tmp_path, monkeypatch, endpoint, capsys):
    look_up = socket.getaddrinfo

    def only_loopback(host, *arguments, **options):
        assert host in ("127.0.0.1", "localhost"), f"the manual's commands reached for {host}"
        return look_up(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", only_loopback)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.chdir(tmp_path)
    endpoint.script = model
    return Reader(endpoint.url, capsys)


class Reader:
    """Types the manual's commands in the working directory."""

    def __init__(self, url, capsys):
        self.url, self.capsys = url, capsys
        source = ConfigSource()
        backbone = {
            "_target_": "harness_core.backbones.backbone.OpenAICompatible",
            "base_url": url,
            "context_window": 128_000,
            "vision": True,
            "price": {"input": 1, "output": 1},
        }
        for name in source.options("backbone").keys() - {"openai_compatible"}:
            save(f"stand_ins/backbone/{name}.yaml", yaml.safe_dump(backbone | {"model": name}))
        for seed, name in enumerate(DOWNLOADED, start=1):
            text = f"{source.options('benchmark')['revisions'].read_text()}seed: {seed}\n"
            save(f"stand_ins/benchmark/{name}.yaml", text)

    def save_examples(self, page):
        for path, text in manual.example_files(page).items():
            save(path, text)
            if path.startswith("mine/"):
                save(Path("stand_ins", *Path(path).parts[1:]), LOOPBACK_URL.sub(self.url, text))

    def harnessgrid(self, name, *rest):
        parser = argparse.ArgumentParser()
        importlib.import_module(f"runner.cli.commands.{name}").add_arguments(parser)
        arguments = parser.parse_intermixed_args(rest)
        if name in ("run", "plan", "doctor", "search"):
            cells = compose_grid(ConfigSource.from_arguments(arguments)).cells
            if not all(map(is_within_reach, cells)):
                return
            require_programs(cells, name)
            rest = [LOOPBACK_URL.sub(self.url, word) for word in rest]
            rest += ["--config-dir=stand_ins", "executor=local", "limit=1", "repeats=1"]
        elif name == "score":
            rest = [*rest, "--config-dir=stand_ins", "executor=local"]
        elif "outputs/store" in rest and not Path("outputs/store").exists():
            self.harnessgrid("run")  # The reader has followed the README.
        status = main([name, *rest])
        out, err = self.capsys.readouterr()
        assert status == 0, f"harnessgrid {name} {' '.join(rest)}\n{out}{err}"
        assert out or err


def save(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def is_within_reach(cell):
    if isinstance(cell.benchmark, Revisions):
        return cell.benchmark.documents <= MOST_DOCUMENTS
    return cell.benchmark.name not in OUT_OF_REACH


def require_programs(cells, command):
    for cell in cells if command in ("run", "doctor") else []:
        if re.search("codex|claude_code", cell.harness.name):
            require_clis()
        if re.search("opencode|mini_swe_agent", cell.harness.name):
            require_installer()
        if cell.benchmark.world == "desktop":
            screen_backend()
        if cell.needs_sandbox:
            require_program("bwrap")


def check_tests(variables, words):
    """They are part of this suite, so it is enough that they exist and read the variables."""
    suite = "".join(path.read_text() for path in (ROOT / "tests").rglob("*.py"))
    assert all(f'"{name}"' in suite for name in variables)
    assert all((ROOT / word.partition("::")[0]).exists() for word in words if word.startswith("tests"))


def check_packages(words):
    """CI installs the same ones, in the same versions."""
    packages = [word for word in words[words.index("install") + 1 :] if not word.startswith(("-", "/"))]
    assert set(packages) <= set((ROOT / ".ci" / "run").read_text().split())


def check_benchmark_script(words):
    """It takes minutes, so it is only imported."""
    module = words[1] if words[0] == "-m" else words[0].removesuffix(".py").replace("/", ".")
    assert module.startswith("perf.")
    importlib.import_module(module)


@pytest.mark.parametrize("page", [page for page in manual.PAGES if manual.commands(page)])
def test_the_commands_run(page, reader):
    reader.save_examples(page)
    for words in manual.commands(page):
        variables = []
        while "=" in words[0]:
            variables.append(words.pop(0).partition("=")[0])
        match words[2:] if words[:2] == ["uv", "run"] else words:
            case ["harnessgrid", *rest] if not variables:
                reader.harnessgrid(*rest)
            case ["pytest", *rest]:
                check_tests(variables, rest)
            case ["npm", "install", *_] | ["sudo", "apt", "install", *_]:
                check_packages(words)
            case ["python", *rest]:
                check_benchmark_script(rest)
            case [".ci/run"]:
                assert (ROOT / ".ci" / "run").exists()
            case _:
                pytest.fail(f"this test cannot check: {' '.join(words)}")


@pytest.mark.parametrize("page", manual.PAGES)
def test_the_links_resolve(page):
    for link in manual.links(page):
        file, _, anchor = link.partition("#")
        target = ((ROOT / page).parent / file).resolve() if file else ROOT / page
        assert target.exists(), link
        assert not anchor or anchor in manual.anchors(target), link


def test_the_readme_links_to_every_page():
    linked = {link.partition("#")[0] for link in manual.links("README.md")}
    assert set(manual.PAGES) - linked == {"README.md"}


def test_the_numeric_grader_agrees_with_the_manuals_examples():
    section = manual.text_of("docs/graders.md").partition("| Key | Right | Wrong |")[2].partition("\n\n")[0]
    rows = [
        [re.findall("`(.+?)`", cell) for cell in line.split("|")[1:-1]] for line in section.splitlines()[2:]
    ]
    assert rows
    for [key], right, wrong in rows:
        for answer in right + wrong:
            submission = Submission("episode", "What is it?", Key(key), Outcome.ANSWERED, answer, {}, Path())
            assert NumericGrader().grade(submission).metrics["exact_match"] == (answer in right), (
                key,
                answer,
            )


def test_the_python_example_runs(reader, monkeypatch):
    monkeypatch.setattr(harnessgrid, "run", partial(harnessgrid.run, config_dir="stand_ins", limit=2))
    code = manual.text_of("docs/python.md").partition("```python\n")[2].partition("```")[0]
    assert "pandas" not in code, "Only the tests depend on pandas, so a reader may not have it."
    exec(code, names := {})
    assert names["results"].complete and names["differences"]
    assert names["episodes"].num_rows == 4


def test_a_harness_of_ones_own_takes_under_forty_lines():
    files = manual.example_files("docs/extending.md")
    assert len((files["mine/second_look.py"] + files["mine/harness/second_look.yaml"]).splitlines()) < 40


def test_the_guides_unit_test_passes(reader, monkeypatch):
    reader.save_examples("docs/guide-harness.md")
    monkeypatch.syspath_prepend("mine")
    [path] = Path("mine").glob("test_*.py")
    [test] = [value for name, value in runpy.run_path(str(path)).items() if name.startswith("test_")]
    test()
    del sys.modules[path.stem.removeprefix("test_")]
