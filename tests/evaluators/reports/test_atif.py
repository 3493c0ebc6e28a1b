import json
from pathlib import Path

from evaluators.reports.atif import trajectory
from evaluators.traces import read_trace
from harness_core.messages import Image, Message
from harness_core.trace.events import Event, Kind
from harness_core.trace.summary import event_rows
from tests.support.endpoint import calls, say
from tests.support.episodes import backbone_at, open_episode
from tests.support.longharness import store_of

AGENT = {"name": "mine", "version": "1"}


def exported(folder):
    return trajectory(read_trace(store_of(folder, "one"), "one"), AGENT, "The task", "The answer")


async def test_results_sit_with_their_calls(tmp_path, endpoint):
    endpoint.script = [calls(("look", {"at": 1}), ("look", '{"cut'), reasoning_content="Hm"), say("Done")]
    picture = Image(b"not really a picture")
    with open_episode(tmp_path, backbone_at(endpoint, price={"input": 1, "output": 1})) as episode:
        history = [Message("system", "Rules"), Message("user", "The task")]
        history.append((await episode.ask_model(history)).message)
        first, second = history[-1].tool_calls
        history += [
            Message("tool", "Seen", call_id=first.id, images=(picture,)),
            Message("tool", "No", call_id=second.id),
        ]
        await episode.ask_model(history)
    document = exported(tmp_path)
    assert [(step["step_id"], step["source"]) for step in document["steps"]] == [
        (1, "system"), (2, "user"), (3, "agent"), (4, "agent"),
    ]  # fmt: skip
    step = document["steps"][2]
    assert step["reasoning_content"] == "Hm"
    assert [call["arguments"] for call in step["tool_calls"]] == [{"at": 1}, {}]
    image = {"type": "image", "source": {"media_type": "image/png", "path": picture.file_name}}
    assert step["observation"]["results"] == [
        {"source_call_id": first.id, "content": [{"type": "text", "text": "Seen"}, image]},
        {"source_call_id": second.id, "content": "No"},
    ]
    totals = document["final_metrics"]
    assert totals["total_prompt_tokens"] == endpoint.input_tokens
    assert round(totals["total_cost_usd"] * 1e6) == endpoint.input_tokens + endpoint.output_tokens


async def test_each_roles_context_is_a_trajectory_of_its_own(tmp_path, endpoint):
    endpoint.script = [say("Plan"), say("Work"), say("Plan again")]
    with open_episode(tmp_path, backbone_at(endpoint)) as episode:
        for role in ("manager", "executor", "manager"):
            await episode.for_role(role).ask_model([Message("user", "Go")])
    document = exported(tmp_path)
    parts = document["subagent_trajectories"]
    assert [part["agent"]["name"] for part in parts] == ["mine/manager", "mine/executor", "mine/manager"]
    references = [
        step["observation"]["results"][0]["subagent_trajectory_ref"] for step in document["steps"][1:-1]
    ]
    assert references == [[{"trajectory_id": f"one-{number}"}] for number in (1, 2, 3)]
    assert [part["trajectory_id"] for part in parts] == ["one-1", "one-2", "one-3"]
    assert document["final_metrics"]["total_completion_tokens"] == endpoint.output_tokens
    assert document["final_metrics"]["total_cost_usd"] is None


def test_an_export_removes_the_gated_trajectories_of_an_earlier_one(quiz, command):
    quiz.cell("react", [1], gated=True).benchmark("open", 1).cell("react", [1], benchmark="open")
    for episode in quiz.rows["episodes"]:
        events = [Event(Kind.ATTEMPT), Event(Kind.END, name="answered")]
        quiz.rows["events"] += event_rows(episode["episode_id"], events)
    store = quiz.write().folder
    assert len(command("export", store, "--include-gated").splitlines()) == 2
    [shareable] = command("export", store).splitlines()
    assert [str(path) for path in store.glob("atif/*/*")] == [shareable]
    assert json.loads(Path(shareable).read_text())["extra"]["benchmark"] == "open"


def test_an_export_hides_the_users_own_server(quiz, command):
    url = "https://gpu.lab.example/v1"
    quiz.cell("react", [1], settings={"backbone.base_url": url}, config={"backbone": {"base_url": url}})
    events = [Event(Kind.ATTEMPT), Event(Kind.END, name="answered")]
    quiz.rows["events"] += event_rows(quiz.rows["episodes"][0]["episode_id"], events)
    document = json.loads(Path(command("export", quiz.write().folder).strip()).read_text())
    assert document["extra"]["settings"] == {"backbone.base_url": "[redacted]"}
