import base64

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness_core.harnesses.gateway.conversation import ProgramHistory, ToolNames
from harness_core.messages import Image, Message, ToolCall

QUESTION = {"role": "user", "content": "Question"}


def as_chat(shown):
    """Text and calls apart, as the Responses format keeps them."""
    calls = [{"id": call.id, "function": {"name": call.name, "arguments": "{}"}} for call in shown.tool_calls]
    text = [{"role": "assistant", "content": shown.text}] if shown.text else []
    return text + ([{"role": "assistant", "content": None, "tool_calls": calls}] if calls else [])


def picture(url):
    return {"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]}


@given(
    st.lists(st.tuples(st.sampled_from(["", " Same. "]), st.integers(0, 3), st.integers(1, 3))), st.randoms()
)
def test_every_reply_comes_back_whole_with_a_result_for_each_call(turns, random):
    conversation = ProgramHistory(sees_images=True)
    chat, expected = [QUESTION], [Message("user", "Question")]
    for turn, (text, count, allowed) in enumerate(turns):
        # The provider uses the same ids in every reply.
        calls = tuple(ToolCall(f"id{index}", "submit", "{cut", {"signature": turn}) for index in range(count))
        reply = Message("assistant", text, calls, reasoning=f"{turn}", provider_fields={"blocks": [turn]})
        shown = conversation.show(conversation.history(chat), reply, calls[:allowed])
        results = [
            {"role": "tool", "tool_call_id": call.id, "content": f"{turn} {index}"}
            for index, call in enumerate(shown.tool_calls)
        ]
        random.shuffle(results)
        chat += [*as_chat(shown), *(results or [QUESTION])]
        texts = [f"{turn} {index}" for index in range(allowed)] + [
            "Refused: this call was not carried out."
        ] * 3
        answers = [Message("tool", text, call_id=call.id) for call, text in zip(calls, texts, strict=False)]
        expected += [reply, *(answers or expected[:1])]
    assert conversation.history(chat) == expected


def test_speakers_alternate_after_one_system_message():
    roles = ["system", "developer", "user", "system", "user"]
    history = ProgramHistory(True).history([{"role": role, "content": role} for role in roles])
    assert history == [Message("system", "system\n\ndeveloper"), Message("user", "user\n\nsystem\n\nuser")]


def test_only_inline_pictures_of_known_types_reach_a_model_that_sees():
    content = base64.b64encode(b"pixels").decode()
    png = picture(f"data:image/png;base64,{content}")
    assert ProgramHistory(True).history([png])[0].images == (Image(b"pixels"),)
    others = [picture("file:///picture.png"), picture(f"data:image/../x;base64,{content}")]
    for (message,) in ProgramHistory(False).history([png]), ProgramHistory(True).history(others):
        assert not message.images and "cannot be shown" in message.text


def names_of(offered, own_tools=True):
    return ToolNames([{"function": {"name": name}} for name in offered], {"read", "submit"}, own_tools)


@pytest.mark.parametrize(
    ("offered", "seen"),
    [
        (["mcp__harness__read", "Read"], ["read", "Read"]),
        (["harness_read", "read", "harness_submit"], ["harness_read", "read", "submit"]),
        (["read", "harness_other"], ["read", "harness_other"]),
    ],
)
def test_our_tools_lose_their_prefix_unless_the_name_is_taken(offered, seen):
    names = names_of(offered)
    assert [tool.name for tool in names.schemas] == seen
    assert [names.shown(name) for name in seen] == offered


def test_a_programs_own_tools_can_be_put_out_of_reach():
    names = names_of(["bash", "read", "harness_read"], own_tools=False)
    assert [tool.name for tool in names.schemas] == ["read"]
    assert (names.shown("read"), names.shown("bash")) == ("harness_read", "no_bash")
