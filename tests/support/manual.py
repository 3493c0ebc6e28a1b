"""Reads the README and docs/: their commands, example files and links."""

import re
import shlex

from tests.support.machine import ROOT

PAGES = [
    "README.md",
    "CHANGELOG.md",
    *sorted(str(path.relative_to(ROOT)) for path in ROOT.glob("docs/**/*.md")),
]
_FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
_EXAMPLE = re.compile(r"^`(\S+)`:\n\n```\w+\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def text_of(page):
    return (ROOT / page).read_text(encoding="utf-8")


def commands(page):
    """The words of each line in a shell fence, with the page's own variables filled in."""
    variables, found = {}, []
    for language, body in _FENCE.findall(text_of(page)):
        if language not in ("bash", "sh", "shell", "console"):
            continue
        for line in body.replace("\\\n", " ").splitlines():
            words = shlex.split(re.sub(r"\$(\w+)", lambda name: variables[name[1]], line), comments=True)
            if len(words) == 1 and "=" in words[0]:
                name, _, variables[name] = words[0].partition("=")
            elif words:
                unquoted = re.sub(r"'[^']*'|\"[^\"]*\"", "", line).partition(" #")[0]
                assert not set(unquoted) & set("()[]*?|&;<>`"), f"a shell would not pass this on: {line}"
                found.append(words)
    return found


def example_files(page):
    """By path: each fence that follows a line such as `mine/harness/x.yaml`:"""
    return dict(_EXAMPLE.findall(text_of(page)))


def links(page):
    prose = re.sub(r"`[^`\n]*`", "", _FENCE.sub("", text_of(page)))
    return [target for target in re.findall(r"\]\(([^)\s]+)\)", prose) if "://" not in target]


def anchors(page):
    headings = re.findall(r"^#+ (.+)$", _FENCE.sub("", text_of(page)), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}
