"""Fills in interpolations such as `${oc.env:NAME}`, and protects text that only looks like one."""

import re
from typing import Any

from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from harness_core.dotted import Data
from harness_core.errors import BadInput


def verbatim(data: Any) -> Any:
    """Escapes each `${` in the data, so that `resolved` returns the text unchanged."""
    if isinstance(data, dict):
        return {key: verbatim(value) for key, value in data.items()}
    if type(data) in (list, tuple):
        return [verbatim(item) for item in data]
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", data) if isinstance(data, str) else data


def resolved(group: str, data: Data) -> Data:
    """The data of one group with its interpolations filled in. They can refer only to that group's keys."""
    if "${" not in repr(data):
        return data
    try:
        tree = OmegaConf.create({group: data} if group else data, flags={"allow_objects": True})
        config: Any = OmegaConf.to_container(tree, resolve=True)
    except OmegaConfBaseException as error:
        raise BadInput(f"{error.full_key}: {str(error).splitlines()[0]}") from None
    result: Data = config[group] if group else config
    return result
