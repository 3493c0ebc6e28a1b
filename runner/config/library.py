"""Composes YAML with Hydra: each option once, since composing every cell would take minutes."""

import copy
import re
from dataclasses import dataclass
from typing import Any

import yaml
from hydra import version
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.defaults_list import create_defaults_list
from hydra._internal.utils import create_config_search_path
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.utils import setup_globals
from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pydantic.alias_generators import to_snake

from harness_core.errors import BadInput, nearest
from harness_core.settings import names_a_class
from runner.config.dotted import Data, flatten, get_at
from runner.config.overrides import Axis, parse_override
from runner.config.source import GROUPS, OUR_CONFIG, ConfigSource

# These say how a model is reached, so their label is the model's name.
UNNAMED_OPTIONS = ("litellm", "openai_compatible")


@dataclass(frozen=True)
class Root:
    """The root config with any experiment, as the axes that the command line then overrides."""

    axes: list[Axis]
    published: list[Data]


class Library:
    def __init__(self, source: ConfigSource) -> None:
        self.source = source
        version.setbase("1.3")
        setup_globals()
        search_path = create_config_search_path(str(OUR_CONFIG))
        if source.config_dir:
            search_path.prepend("command-line", f"file://{source.config_dir}")
        self._loader = ConfigLoaderImpl(search_path)
        self._options: dict[tuple[str, str], Data] = {}

    def option(self, group: str, name: Any) -> Data:
        """`name` is a YAML file's, or MODULE.CLASS for a class of the user's that needs none."""
        folder = GROUPS[group]
        if names_a_class(name) and name not in self.source.options(folder):
            return {"_target_": name, "name": to_snake(name.rpartition(".")[2])}
        if (folder, str(name)) not in self._options:
            self._require(folder, str(name))
            config, choices = self._compose(None, f"+{folder}='{name}'")
            if set(config) - {folder}:
                raise BadInput(
                    f"{folder}/{name}.yaml sets keys outside its group. Put those in an experiment."
                )
            if not isinstance(config.setdefault(folder, {}), dict):
                raise BadInput(f"{folder}/{name}.yaml must hold keys and values.")
            for place, choice in choices.items():
                chosen = get_at(config, place)
                if isinstance(chosen, dict) and choice not in UNNAMED_OPTIONS:
                    chosen.setdefault("name", choice)
            self._options[folder, str(name)] = config[folder]
        return copy.deepcopy(self._options[folder, str(name)])

    def root(self, experiment: str | None) -> Root:
        if experiment:
            self._require("experiment", experiment)
            path = self.source.options("experiment")[experiment]
            if not re.match(r"\s*#\s*@package", path.read_text("utf-8-sig", "replace")):
                raise BadInput(f"The first line of {path} must be: # @package _global_")
        config, all_choices = self._compose(
            "harnessgrid", *[f"+experiment='{experiment}'"] if experiment else []
        )
        published = config.pop("published", [])
        sweep = get_at(config.pop("hydra", {}), "sweeper.params") or {}
        choices = {group: choice for group, choice in all_choices.items() if group in GROUPS and choice}
        # What a chosen option brought along is not the experiment's own setting.
        brought = flatten({group: self.option(group, choice) for group, choice in choices.items()})
        values = {key: value for key, value in flatten(config).items() if (key, value) not in brought.items()}
        axes = [Axis(key, (value,)) for key, value in (choices | values).items() if value != {}]
        return Root(
            axes + [parse_override(f"{key}={raw}", self.source) for key, raw in sweep.items()], published
        )

    def _require(self, folder: str, name: str) -> None:
        if name not in (options := self.source.options(folder)):
            advice = f"One of your own is MODULE.CLASS, or DIR/{folder}/NAME.yaml with --config-dir DIR."
            if folder == "backbone":
                advice += " For a model by name, write backbone=litellm backbone.model=PROVIDER/MODEL."
            raise BadInput(f"There is no {folder} '{name}'. {nearest(name, options)}\n{advice}")

    def _compose(self, primary: str | None, *overrides: str) -> tuple[Data, dict[str, str | None]]:
        """The config, and the option chosen at each place. Hydra's own config is left out, being slow."""
        repository = self._loader.repository
        try:
            parsed = OverridesParser.create().parse_overrides(list(overrides))
            chosen = create_defaults_list(
                repository, primary, parsed, prepend_hydra=False, skip_missing=False
            )
            composed = self._loader._compose_config_from_defaults_list(chosen.defaults, repository)
        except (HydraException, OmegaConfBaseException, yaml.YAMLError, ValueError) as error:
            problem = str(error.__cause__ or error).partition("Config search path")[0].strip()
            raise BadInput(
                f"The config for {' '.join(overrides).lstrip('+')} cannot be read: {problem}"
            ) from None
        config: Any = OmegaConf.to_container(composed)
        choices = chosen.overrides.known_choices.items()
        return config, {place.rpartition("@")[2]: choice for place, choice in choices}


def verbatim(data: Any) -> Any:
    """Escapes text that was resolved once already, so that `resolved` gives it back as it is."""
    if isinstance(data, dict):
        return {key: verbatim(value) for key, value in data.items()}
    if type(data) in (list, tuple):
        return [verbatim(item) for item in data]
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", data) if isinstance(data, str) else data


def resolved(group: str, data: Data) -> Data:
    """With interpolations such as `${oc.env:NAME}` filled in."""
    if "${" not in repr(data):
        return data
    try:
        tree = OmegaConf.create({group: data} if group else data, flags={"allow_objects": True})
        config: Any = OmegaConf.to_container(tree, resolve=True)
    except OmegaConfBaseException as error:
        raise BadInput(f"{error.full_key}: {str(error).splitlines()[0]}") from None
    result: Data = config[group] if group else config
    return result
