"""WeaveBench's task files: comments, YAML front matter, then sections under `## ` headings."""

import re
from dataclasses import dataclass

import yaml
from pydantic import BaseModel, ConfigDict, PositiveInt, ValidationError

_SECTIONS = (
    "Prompt", "Expected Behavior", "Source", "Grading Criteria", "Automated Checks", "Workspace Path",
    "Skills", "Env", "Warmup",
)  # fmt: skip
_FRONT_MATTER = re.compile(r"\s*+(?><!--.*?-->\s*)*+---[ \t]*\n(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)
_KNOWN_HEADING = re.compile(rf"^(?=##[ \t]+(?:{'|'.join(_SECTIONS)})[ \t]*$)", re.MULTILINE)
_VARIABLE = re.compile(r"([A-Za-z_]\w*)(=.*)?", re.ASCII)


class FrontMatter(BaseModel):
    """The fields that are used. Like the benchmark's own runner, this ignores `timeout_seconds`."""

    model_config = ConfigDict(coerce_numbers_to_str=True, defer_build=True)

    id: str | None = None
    max_steps: PositiveInt | None = None


@dataclass(frozen=True)
class TaskFile:
    front_matter: FrontMatter
    # The only part of the file that the agent sees.
    prompt: str
    workspace_path: str
    warmup: str
    # `NAME=VALUE` lines, in the shell's syntax.
    assignments: tuple[str, ...]
    # The names of variables that it asks the host for.
    host_variables: tuple[str, ...]


def parse_task_file(text: str) -> TaskFile:
    """Parses a task file. Raises `ValueError` if it is malformed."""
    if not (found := _FRONT_MATTER.match(text)):
        raise ValueError("it does not begin with front matter between two lines of ---")
    try:
        front_matter = FrontMatter.model_validate(yaml.safe_load(found[1]) or {})
    except yaml.YAMLError as error:
        raise ValueError(f"its front matter is not YAML: {' '.join(str(error).split())}") from None
    except ValidationError as error:
        first = error.errors()[0]
        raise ValueError(
            f"its front matter is wrong: {' '.join([*map(str, first['loc']), first['msg']])}"
        ) from None
    sections = _sections(text[found.end() :])
    if not sections.get("Prompt"):
        raise ValueError("it has no `## Prompt` section")
    workspace_path, variables, warmup = (
        _unfenced(sections.get(name, "")) for name in ("Workspace Path", "Env", "Warmup")
    )
    lines = [found for line in variables.splitlines() if (found := _VARIABLE.fullmatch(line.strip()))]
    return TaskFile(
        front_matter,
        sections["Prompt"],
        workspace_path.strip("`"),
        warmup,
        tuple(line[0] for line in lines if line[2]),
        tuple(line[0] for line in lines if not line[2]),
    )


def _sections(body: str) -> dict[str, str]:
    """Splits the text at its `## ` headings, except those inside a code fence.

    A known heading always starts a section, so an unclosed fence cannot leak the solution into the prompt.
    """
    sections: dict[str, list[str]] = {}
    for part in _KNOWN_HEADING.split(body):
        lines, current, fenced = part.split("\n"), [], False
        fences_pair_up = sum(map(_is_fence, lines)) % 2 == 0
        for line in lines:
            fenced ^= fences_pair_up and _is_fence(line)
            if line.startswith(("## ", "##\t")) and not fenced:
                current = sections[line[2:].strip()] = []
            else:
                current.append(line)
    return {name: "\n".join(lines).strip() for name, lines in sections.items()}


def _is_fence(line: str) -> bool:
    return line.lstrip().startswith("```") and "`" not in line.strip().lstrip("`")


def _unfenced(text: str) -> str:
    if text.startswith("```"):
        text = text.partition("\n")[2].removesuffix("```")
    return text.strip()
