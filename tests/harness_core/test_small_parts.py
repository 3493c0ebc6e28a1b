"""Secrets, settings, prompt files and tools' schemas."""

import json
from typing import Literal

import pytest
from pydantic import BaseModel, Field, ValidationError

from harness_core.secrets import REDACTED, keep_secret, redact
from harnessgrid import Arguments, Budget, Prompt, Tool, submit


def test_a_secret_that_contains_another_is_redacted_whole():
    for length in range(12, 40):
        keep_secret(f"nested-{'s' * length}")
    assert redact(f"nested-{'s' * 39}") == REDACTED


@pytest.mark.parametrize("given", [{"searches": False}, {"turns": True}, {"usd": True}])
def test_a_boolean_is_not_taken_for_a_number(given):
    with pytest.raises(ValidationError, match="must be a number"):
        Budget(**given)


def test_a_prompt_saved_on_windows_reads_the_same(tmp_path):
    (tmp_path / "mine.md").write_bytes(b"\xef\xbb\xbfOne\r\nTwo\r\n")
    assert Prompt(str(tmp_path / "mine.py"), "mine.md").source == "One\nTwo\n"


class Leaf(BaseModel):
    kind: Literal["leaf"]


class Tree(BaseModel):
    kind: Literal["tree"]
    children: list["Tree"]


class Plant(Arguments):
    by_name: dict[str, Leaf]
    pair: tuple[Leaf, int]
    either: Leaf | Tree = Field(discriminator="kind")


def test_a_tools_schema_has_no_dangling_reference_however_its_models_nest():
    parameters = Tool("plant", Plant, submit).schema.parameters
    assert "$" not in json.dumps(parameters)
    by_name, pair, either = parameters["properties"].values()
    assert by_name["additionalProperties"] == pair["prefixItems"][0] == either["oneOf"][0]
    assert either["oneOf"][1]["properties"]["children"]["items"] == {"type": "object"}
