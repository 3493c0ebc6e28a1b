"""Typed, frozen configuration, and building it from `_target_`."""

import dataclasses
import importlib
import inspect
import pkgutil
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    ModelWrapValidatorHandler,
    ValidatorFunctionWrapHandler,
    field_validator,
    model_validator,
)
from pydantic.alias_generators import to_snake
from pydantic_core import to_jsonable_python

from harness_core.digests import digest
from harness_core.errors import BadInput
from harness_core.fingerprint import Fingerprint, fingerprint
from harness_core.named_inputs import named_inputs
from harness_core.source_code import OUR_PACKAGES, hidden_namesakes, is_ours, package_of, remember_imports

# Workers run in other directories, so a path is made absolute as soon as it is read.
UserPath = Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())]


class Settings(BaseModel):
    """Frozen, validated values. Each field can be set and swept from the command line."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", defer_build=True, allow_inf_nan=False, coerce_numbers_to_str=True
    )

    # Fields that cannot change a result, such as labels, paths and prices.
    incidental: ClassVar[frozenset[str]] = frozenset()

    @field_validator("*", mode="wrap")
    @classmethod
    def _no_boolean_for_a_number(cls, given: Any, handler: ValidatorFunctionWrapHandler) -> Any:
        """Pydantic would read `searches=false` as 0 searches."""
        value = handler(given)
        if isinstance(given, bool) and type(value) in (int, float):
            raise ValueError("must be a number, not true or false")
        return value

    def identity(self) -> dict[str, Any]:
        """Everything that can change a result, as JSON data. It goes into episode ids.

        A field at its default is left out, so that a release can add a field and still reuse finished
        episodes.
        """
        return {
            name: _identity_of(value)
            for name, field in type(self).model_fields.items()
            if name not in self.incidental
            and (value := getattr(self, name)) != field.get_default(call_default_factory=True)
        }

    def record(self) -> dict[str, Any]:
        """Every field, as JSON data from which `model_validate` builds an equal value."""
        return {name: _record_of(getattr(self, name)) for name in type(self).model_fields}

    def parts(self) -> Iterator["Settings"]:
        """The settings objects in this one's fields, at any depth."""
        for part in self.direct_parts():
            yield part
            yield from part.parts()

    def direct_parts(self) -> Iterator["Settings"]:
        """The settings objects in this one's own fields, including those in lists and dicts."""
        for name in type(self).model_fields:
            value = getattr(self, name)
            items = value.values() if isinstance(value, dict) else value
            for part in items if isinstance(value, list | tuple | dict) else [value]:
                if isinstance(part, Settings):
                    yield part


class Pluggable(Settings):
    """Settings with methods, which users subclass. The key `_target_` in the data names the subclass."""

    # Those of our modules whose code is hashed into the identity. A user's own code always is.
    hashed_modules: ClassVar[tuple[str, ...]] = ()
    # Methods that cannot change a result.
    incidental_methods: ClassVar[frozenset[str]] = frozenset()

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        # The user's module is being imported, so its file still holds the code that runs.
        if not is_ours(cls):
            remember_imports()

    @model_validator(mode="wrap")
    @classmethod
    def _build_target(cls, data: Any, handler: ModelWrapValidatorHandler[Self]) -> Self:
        if not isinstance(data, dict):
            return handler(data)
        fields = dict(data)
        if "_target_" in fields:
            return cls.target(fields.pop("_target_")).model_validate(fields)
        if "name" in cls.model_fields and cls.model_fields["name"].is_required():
            fields.setdefault("name", fields.get("model") or to_snake(cls.__name__))
        return handler(fields)

    @classmethod
    def target(cls, dotted_name: str | type) -> type[Self]:
        try:
            found = dotted_name if isinstance(dotted_name, type) else _imported(dotted_name)
        except Exception as error:  # A user's module can raise anything while it is imported.
            advice = "It must be MODULE.CLASS, with MODULE.py in the --config-dir or the working directory."
            if hidden := hidden_namesakes([package_of(str(dotted_name)), *OUR_PACKAGES]):
                advice = f"Your {hidden[0]} has the name of an installed module, which hides it. Rename it."
            raise ValueError(
                f"_target_ '{dotted_name}' cannot be imported: {type(error).__name__}: {error}\n{advice}"
            ) from error
        if not (isinstance(found, type) and issubclass(found, cls)):
            raise ValueError(f"_target_ '{dotted_name}' is not a subclass of {cls.__name__}")
        if inspect.isabstract(found):
            raise ValueError(
                f"_target_ '{dotted_name}' must define {', '.join(sorted(found.__abstractmethods__))}()."
            )
        return found

    @cached_property
    def own_code(self) -> Fingerprint:
        return fingerprint(type(self), self.hashed_modules, self.incidental_methods)

    def identity(self) -> dict[str, Any]:
        return super().identity() | self.code_identity

    @cached_property
    def code_identity(self) -> dict[str, Any]:
        kind = type(self)
        if is_ours(kind):
            return {"behaviour": self.own_code.digest[:8]} if self.hashed_modules else {}
        code = self.own_code
        code.require_whole(kind)
        # Reports take `behaviour` for the version of the code. Inputs that a field names are kept out of it,
        # since sweeping that field does not make another version.
        fixed = named_inputs(code, code.literals)
        behaviour = digest([code.digest, fixed]) if fixed else code.digest
        ours = {name for base in kind.__mro__ if is_ours(base) for name in getattr(base, "model_fields", ())}
        own_fields = kind.model_fields.keys() - ours - self.incidental
        chosen = named_inputs(code, [getattr(self, name) for name in own_fields])
        return {"behaviour": behaviour[:8]} | ({"inputs": chosen} if chosen else {})

    def record(self) -> dict[str, Any]:
        return {"_target_": f"{type(self).__module__}.{type(self).__qualname__}", **super().record()}


class Component(Pluggable):
    """One option of a config group."""

    # The label in tables. The default is the option's name, or else the name of the model or the class.
    name: str


def names_a_class(value: object) -> bool:
    return isinstance(value, str) and re.fullmatch(r"([^\W\d]\w*\.)+[A-Z]\w*", value) is not None


def _imported(dotted_name: str) -> object:
    try:
        return pkgutil.resolve_name(dotted_name)
    except AttributeError:
        # `resolve_name` hides why a package's module failed to import, such as a missing library.
        importlib.import_module(dotted_name.rpartition(".")[0])
        raise


def _identity_of(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_identity_of(item) for item in value]
    if isinstance(value, dict):
        return {str(_record_of(key)): _identity_of(item) for key, item in value.items()}
    return value.identity() if isinstance(value, Settings) else _record_of(value)


def _record_of(value: Any) -> Any:
    if isinstance(value, Settings):
        return value.record()
    if isinstance(value, list | tuple):
        return [_record_of(item) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(map(_record_of, value), key=repr)
    if isinstance(value, dict):
        return {str(_record_of(key)): _record_of(item) for key, item in value.items()}
    if isinstance(value, BaseModel) or dataclasses.is_dataclass(type(value)):
        return _record_of(dict(value) if isinstance(value, BaseModel) else dataclasses.asdict(value))
    try:
        return to_jsonable_python(value)
    except ValueError:
        raise BadInput(
            f"A setting holds a {type(value).__name__}, which a store cannot record. Fields are for data. "
            "Make it a method, a `ClassVar` or a variable of the module."
        ) from None
