"""The generated pages of the manual agree with the code, and describe all that a user can set."""

import pytest

from docs.reference import generate
from runner.cli.main import COMMANDS


def test_the_pages_are_up_to_date():
    written = {path.name: path.read_text(encoding="utf-8") for path in generate.FOLDER.glob("*.md")}
    assert written == generate.pages(), "Renew them with: python -m docs.reference.generate"


def test_every_setting_has_a_description():
    rows = [row for _, rows in generate.setting_sections() for row in rows]
    assert {"`max_cost_usd`", "`backbone.price.input`", "`harness.auditor.budget.turns`"} <= {
        row.key for row in rows
    }
    assert [row.key for row in rows if not row.meaning] == [], "Put a comment directly above each field."


@pytest.mark.parametrize("command", COMMANDS)
def test_every_argument_has_a_description(command):
    assert [usage for usage, _, meaning in generate.command_arguments(command) if not meaning] == []
