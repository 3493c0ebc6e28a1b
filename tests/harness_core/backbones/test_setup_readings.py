"""Reads servers' overflow errors, and calls that arrived as text."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness_core.backbones.overflow import read_overflow
from harness_core.backbones.text_calls import holds_a_call

WORDINGS = [
    "This model's maximum context length is {window} tokens. However, you requested 99999 tokens "
    "({prompt} in the messages, {reply} in the completion).",
    "This model's maximum context length is {window} tokens. However, you requested {reply} output tokens "
    "and your prompt contains {prompt} input tokens, for a total of 99999 tokens.",
    "'max_tokens' is too large: {reply}. This model's maximum context length is {window} tokens and your "
    "request has {prompt} input tokens ({reply} > {window} - {prompt}).",
    "Requested token count exceeds the model's maximum context length of {window} tokens. You requested a "
    "total of 99999 tokens: {prompt} tokens from the input messages and {reply} tokens for the completion.",
    "The input ({prompt} tokens) is longer than the model's context length ({window} tokens).",
    "request ({prompt} tokens) exceeds the available context size ({window} tokens), try increasing it",
    "prompt is too long: {prompt} tokens > {window} maximum",
    "input length and `max_tokens` exceed context limit: {prompt} + {reply} > {window}, decrease it",
    "`inputs` tokens + `max_new_tokens` must be <= {window}. Given: {prompt} `inputs` tokens and {reply} "
    "`max_new_tokens`",
    "The input token count ({prompt}) exceeds the maximum number of tokens allowed ({window}).",
    "Range of input length should be [1, {window}]",
    "Your input exceeds the context window of this model.",
]
COUNTS = st.integers(1, 3_000_000)


@given(st.sampled_from(WORDINGS), COUNTS, COUNTS, COUNTS, st.sampled_from(["d", ",d"]))
def test_the_numbers_of_an_overflow_are_read(wording, window, prompt, reply, style):
    counts = {"window": window, "prompt": prompt, "reply": reply}
    text = wording.format(**{name: format(count, style) for name, count in counts.items()})
    expected = {name: count if f"{{{name}}}" in wording else None for name, count in counts.items()}
    assert vars(read_overflow(f"HTTP 400: {text}")) == expected


@pytest.mark.parametrize(
    "text",
    [
        'I will look.\n<tool_call>\n{"name": "search", "arguments": {"query": "x"}}\n</tool_call>',
        "<tool_call>\n<function=search>\n<parameter=query>\nx\n</parameter>\n</function>\n</tool_call>",
        "<tool_call>search\n<arg_key>query</arg_key><arg_value>x</arg_value></tool_call>",
        '[TOOL_CALLS][{"name": "search", "arguments": {"query": "x"}}]',
        '[TOOL_CALLS]search[ARGS]{"query": "x"}',
        '<|tool_calls_section_begin|><|tool_call_begin|>functions.search:0<|tool_call_argument_begin|>{"query"',
        '<minimax:tool_call><invoke name="search">',
        '{"name": "search", "parameters": {"query": "x"}}',
        '```json\n{"name": "search", "arguments": {"query": "x"}}\n```',
        '[search(query="x")]',
    ],
)
def test_a_call_that_was_not_parsed_is_recognised(text):
    assert holds_a_call(text, {"search"})
    assert not holds_a_call(text, {"read"})


@pytest.mark.parametrize(
    "text",
    [
        "I would search for it.",
        '{"answer": 4}',
        "[1, 2]",
        '<tool_call>{"name": "search", "argu',
        "[" * 9999,
    ],
    ids=range(5),
)
def test_prose_and_garbled_calls_are_the_models_own(text):
    assert not holds_a_call(text, {"search"})


@given(st.lists(st.sampled_from(["<tool_call>", "{", "}", '"name"', ":", "[", "]", "```", "4", " "])))
def test_no_text_without_a_tools_name_is_a_call(pieces):
    assert not holds_a_call("".join(pieces), {"search"})
