"""Reads the YAML options with Hydra. Each is composed once, since composing every cell would take minutes."""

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
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pydantic.alias_generators import to_snake

from harness_core.dotted import Data, flatten
from harness_core.errors import BadInput, nearest
from harness_core.settings import names_a_class
from runner.config.overrides import Axis, parse_override
from runner.config.source import GROUPS, OUR_CONFIG, ConfigSource

# These options only say how a model is reached, so a table shows the model's name in place of theirs.
UNNAMED_OPTIONS = ("litellm", "openai_compatible")
_SWEEP_PREFIX = "hydra.sweeper.params."


@dataclass(frozen=True)
class Root:
    """The defaults from `harnessgrid.yaml` and any experiment, before the user's overrides."""

    axes: list[Axis]
    # The figures from a paper that the experiment lists.
    published: list[Data]


class Library:
    """The options and experiments in our `conf/` and in the user's `--config-dir`."""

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
        """The data of one option. `name` is that of a YAML file, or MODULE.CLASS for a user's class."""
        folder = GROUPS[group]
        if names_a_class(name) and name not in self.source.options(folder):
            return {"_target_": name, "name": to_snake(name.rpartition(".")[2])}
        if (folder, str(name)) not in self._options:
            self._options[folder, str(name)] = self._read_option(folder, str(name))
        return copy.deepcopy(self._options[folder, str(name)])

    def root(self, experiment: str | None) -> Root:
        if experiment:
            self._require("experiment", experiment)
            path = self.source.options("experiment")[experiment]
            if not re.match(r"\s*#\s*@package", path.read_text("utf-8-sig", "replace")):
                raise BadInput(f"The first line of {path} must be: # @package _global_")
        composed, all_choices = self._compose(
            "harnessgrid", *[f"+experiment='{experiment}'"] if experiment else []
        )
        config = _as_data(composed)
        published = config.pop("published", [])
        sweeps = [
            parse_override(f"{key.removeprefix(_SWEEP_PREFIX)}={raw}", self.source)
            for key, raw in flatten({"hydra": config.pop("hydra", None)}).items()
            if key.startswith(_SWEEP_PREFIX)
        ]
        choices = {group: choice for group, choice in all_choices.items() if group in GROUPS and choice}
        # The values that came with a chosen option must not carry over if the user chooses another option.
        brought = flatten({group: self.option(group, choice) for group, choice in choices.items()})
        values = {key: value for key, value in flatten(config).items() if (key, value) not in brought.items()}
        axes = [Axis(key, (value,)) for key, value in (choices | values).items() if value != {}]
        return Root(axes + sweeps, published)

    def _read_option(self, folder: str, name: str) -> Data:
        self._require(folder, name)
        composed, choices = self._compose(None, f"+{folder}='{name}'")
        if folder not in composed:
            composed[folder] = {}
        for place, choice in choices.items():
            chosen = OmegaConf.select(composed, place, throw_on_resolution_failure=False)
            # An option is labelled with its file's name, unless the YAML has a `name` of any value.
            is_unnamed = isinstance(chosen, DictConfig) and "name" not in list(chosen)
            if is_unnamed and choice not in UNNAMED_OPTIONS:
                chosen.name = choice
        config = _as_data(composed)
        data = config.pop(folder)
        if config:
            raise BadInput(f"{folder}/{name}.yaml sets keys outside its group. Put those in an experiment.")
        if not isinstance(data, dict):
            raise BadInput(f"{folder}/{name}.yaml must hold keys and values.")
        return data

    def _require(self, folder: str, name: str) -> None:
        if name not in (options := self.source.options(folder)):
            advice = f"For one of your own, write DIR/{folder}/NAME.yaml and add --config-dir DIR."
            if folder in ("harness", "benchmark", "retriever"):
                advice += " To use your own class, name it as MODULE.CLASS."
            if folder == "backbone":
                advice += " For a model by name, write backbone=litellm backbone.model=PROVIDER/MODEL."
            raise BadInput(f"There is no {folder} '{name}'. {nearest(name, options)}\n  {advice}")

    def _compose(self, primary: str | None, *overrides: str) -> tuple[DictConfig, dict[str, str | None]]:
        """Returns the config, and the name of the option that was chosen at each dotted key.

        Hydra's public `compose` also composes Hydra's own config, which is slow, so this uses its parts.
        """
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
        choices = chosen.overrides.known_choices.items()
        return composed, {place.rpartition("@")[2]: choice for place, choice in choices}


def _as_data(config: DictConfig) -> Any:
    return OmegaConf.to_container(config)
