"""Prompts are Jinja files beside the code that uses them."""

from functools import cache
from pathlib import Path

import jinja2

_environment = jinja2.Environment(undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True)


@cache
def template(source: str) -> jinja2.Template:
    return _environment.from_string(source)


class Prompt:
    """A Jinja template in the file `name` beside `module_file`, as in `Prompt(__file__, "mine.md")`.

    The file is read at once, so an edit during a sweep changes nothing.
    """

    def __init__(self, module_file: str, name: str) -> None:
        self.source = Path(module_file).with_name(name).read_text(encoding="utf-8-sig")

    def render(self, **values: object) -> str:
        """Fills the template. A variable that is not among `values` is an error."""
        return template(self.source).render(values).strip()
