"""Lists a task's skills for the agent. A skill is a folder with a SKILL.md that describes it."""

from contextlib import suppress
from shlex import quote

import yaml

from harness_core.sandboxes.sandbox import STEP_SECONDS, Sandbox

_LIST = r"""for file in {}/*/SKILL.md; do
    [ -f "$file" ] && printf '\0%s\0' "$file" && head -c 8000 "$file"
done"""


async def describe_skills(sandbox: Sandbox, folder: str) -> str:
    """Returns a paragraph to append to the instruction, so that every harness gets the same wording."""
    fields = (await sandbox.run(_LIST.format(quote(folder)), seconds=STEP_SECONDS)).output.split("\0")[1:]
    lines = [f"- {path}: {_purpose(text)}" for path, text in zip(fields[::2], fields[1::2], strict=False)]
    return (
        "\n".join(["These skills are installed. To use one, read its file first.", *lines]) if lines else ""
    )


def _purpose(text: str) -> str:
    with suppress(yaml.YAMLError, IndexError, KeyError, TypeError):
        head = yaml.safe_load(text.removeprefix("\ufeff").split("---", 2)[1])
        return " ".join(f"{head['name']}. {head['description']}".split())
    return "(no description)"
