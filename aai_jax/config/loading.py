"""Config files, and the overrides given as flags."""

import difflib
import functools
import operator
import runpy
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import pydantic

from aai_jax.config.fricatives import FricativeConfig
from aai_jax.config.settings import Config, Settings
from aai_jax.config.sweep import SweepConfig
from aai_jax.errors import InputError

PACKAGE = Path(__file__).parents[1]
# The wheel holds the configs inside the package, and a checkout beside it.
SHIPPED = PACKAGE / "configs" if (PACKAGE / "configs").is_dir() else PACKAGE.parent / "configs"

AnyConfig = TypeVar("AnyConfig", bound=Settings)


class Kind(NamedTuple):
    experiment: str  # A module with run(config, corpus, folder, display, notice).
    docs: str


# What a config file may return. Each class has a default for every field.
KINDS: dict[type[Settings], Kind] = {
    Config: Kind("aai_jax.experiments.run", "docs/dp-vae.md"),
    FricativeConfig: Kind("aai_jax.experiments.fricatives", "docs/fricatives.md"),
    SweepConfig: Kind("aai_jax.experiments.sweeps.run", "docs/sweeps.md"),
}


def flatten(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings under dotted names."""
    flat: dict[str, Any] = {}
    for name, value in settings.items():
        nested = isinstance(value, Mapping)
        flat |= flatten(value, f"{prefix}{name}.") if nested else {prefix + name: value}
    return flat


def _parts(settings: Settings, path: str = "") -> dict[str, Any]:
    """Every field and section by dotted name, and the settings themselves under ""."""
    parts: dict[str, Any] = {path: settings}
    for name, value in settings:
        own = f"{path}.{name}".lstrip(".")
        parts |= _parts(value, own) if isinstance(value, Settings) else {own: value}
    return parts


def _unknown(name: str, kind: type[Settings]) -> str:
    fields, docs = flatten(kind().model_dump()), KINDS[kind].docs
    same_leaf = [other for other in fields if other.split(".")[-1] == name.split(".")[-1]]
    close = same_leaf or difflib.get_close_matches(name, fields, n=1)
    cure = f"Did you mean {' or '.join(close)}?" if close else f"{docs} lists the fields."
    return f"There is no config field {name}. {cure}"


def _explain(error: pydantic.ValidationError, kinds: Iterable[type[Settings]] = KINDS) -> str:
    places = ((kind, *part) for kind in kinds for part in _parts(kind()).items())
    kind, section = next(
        ((kind, name) for kind, name, value in places if type(value).__name__ == error.title),
        (Config, ""),
    )
    fault = error.errors()[0]
    name = ".".join(part for part in (section, *fault["loc"]) if part and isinstance(part, str))
    frozen_and_unknown = fault["type"] == "frozen_instance" and name not in _parts(kind())
    if fault["type"] == "extra_forbidden" or frozen_and_unknown:
        return _unknown(name, kind)
    given = "" if isinstance(fault["input"], dict) else f" cannot be {fault['input']!r}"
    subject = f"Config field {name}" if name else "The config"
    return f"{subject}{given}: {fault['msg'].removeprefix('Value error, ')}."


def override(config: AnyConfig, values: Mapping[str, Any]) -> AnyConfig:
    """Sets fields, and keys of a field that is a dict, by dotted name. Text is converted, with
    commas between a tuple's items."""
    nested, parts = config.model_dump(), _parts(config)
    fields = flatten(nested)
    for name, value in values.items():
        section, _, field = name.rpartition(".")
        if name not in fields and not isinstance(parts.get(section), dict):
            raise InputError(_unknown(name, type(config)))
        if isinstance(fields.get(name), tuple) and isinstance(value, str):
            items = [item.strip(" '\"") for item in value.strip("()[] ").split(",")]
            value = [item for item in items if item]
        functools.reduce(operator.getitem, name.split(".")[:-1], nested)[field] = value
    try:
        return config.model_validate(nested)
    except pydantic.ValidationError as error:
        raise InputError(_explain(error, [type(config)])) from error


def _locate(path: Path) -> Path:
    if path.is_file():
        return path
    shipped = SHIPPED / f"{path.stem}.py"
    if path.parent in (Path(), Path("configs")) and shipped.is_file():
        return shipped
    names = ", ".join(f"configs/{file.name}" for file in sorted(SHIPPED.glob("*.py")))
    raise InputError(f"There is no config file {path}. Give your own, or one of: {names}.")


def load_config(path: Path, *, demo: bool) -> tuple[Any, bool]:
    """The file's config, and whether that is its demo preset, which a file need not have."""
    path = _locate(path)
    sys.path.append(beside := str(path.parent.absolute()))  # So that it can import a model's file.
    try:
        names = runpy.run_path(str(path))
        demo = demo and "get_demo_config" in names
        config = names.get("get_demo_config" if demo else "get_config", lambda: None)()
    except pydantic.ValidationError as error:
        raise InputError(f"{path}: {_explain(error)}") from error
    except Exception as error:  # The file is the user's own code.
        raise InputError(f"{path} failed with {error!r}. Correct the file.") from error
    finally:
        sys.path.remove(beside)
    if type(config) not in KINDS:
        raise InputError(f"{path} needs a get_config() that returns a Config, as dp_vae.py has.")
    return config, demo
