"""Config files, and the overrides given as flags."""

import difflib
import runpy
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pydantic

from aai_jax.config.settings import Config
from aai_jax.errors import InputError

PACKAGE = Path(__file__).parents[1]
# The wheel holds the configs inside the package, and a checkout beside it.
SHIPPED = PACKAGE / "configs" if (PACKAGE / "configs").is_dir() else PACKAGE.parent / "configs"


def flatten(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings under dotted names."""
    flat: dict[str, Any] = {}
    for name, value in settings.items():
        nested = isinstance(value, Mapping)
        flat |= flatten(value, f"{prefix}{name}.") if nested else {prefix + name: value}
    return flat


FIELDS = flatten(Config().model_dump())


def _unknown(name: str) -> str:
    same_leaf = [other for other in FIELDS if other.split(".")[-1] == name.split(".")[-1]]
    close = same_leaf or difflib.get_close_matches(name, FIELDS, n=1)
    cure = f"Did you mean {' or '.join(close)}?" if close else "docs/dp-vae.md lists the fields."
    return f"There is no config field {name}. {cure}"


def _explain(error: pydantic.ValidationError, section: str = "") -> str:
    fault = error.errors()[0]
    name = ".".join(part for part in (section, *fault["loc"]) if part and isinstance(part, str))
    frozen_and_unknown = fault["type"] == "frozen_instance" and name not in FIELDS
    if fault["type"] == "extra_forbidden" or frozen_and_unknown:
        return _unknown(name)
    given = "" if isinstance(fault["input"], dict) else f" cannot be {fault['input']!r}"
    return f"Config field {name}{given}: {fault['msg'].removeprefix('Value error, ')}."


def override(config: Config, values: Mapping[str, Any]) -> Config:
    """Sets fields by dotted name. Text is converted, with commas between a tuple's items."""
    nested = config.model_dump()
    for name, value in values.items():
        if name not in FIELDS:
            raise InputError(_unknown(name))
        if isinstance(FIELDS[name], tuple) and isinstance(value, str):
            items = [item.strip(" '\"") for item in value.strip("()[] ").split(",")]
            value = [item for item in items if item]
        section, _, field = name.rpartition(".")
        (nested[section] if section else nested)[field] = value
    try:
        return Config.model_validate(nested)
    except pydantic.ValidationError as error:
        raise InputError(_explain(error)) from error


def _locate(path: Path) -> Path:
    if path.is_file():
        return path
    shipped = SHIPPED / f"{path.stem}.py"
    if path.parent in (Path(), Path("configs")) and shipped.is_file():
        return shipped
    names = ", ".join(f"configs/{file.name}" for file in sorted(SHIPPED.glob("*.py")))
    raise InputError(f"There is no config file {path}. Give your own, or one of: {names}.")


def load_config(path: Path, *, demo: bool) -> tuple[Config, bool]:
    """The file's config, and whether that is its demo preset, which a file need not have."""
    path = _locate(path)
    try:
        names = runpy.run_path(str(path))
        demo = demo and "get_demo_config" in names
        config = names.get("get_demo_config" if demo else "get_config", lambda: None)()
    except pydantic.ValidationError as error:
        sections = {type(value).__name__: name for name, value in Config()}
        raise InputError(f"{path}: {_explain(error, sections.get(error.title, ''))}") from error
    except Exception as error:  # The file is the user's own code.
        raise InputError(f"{path} failed with {error!r}. Correct the file.") from error
    if not isinstance(config, Config):
        raise InputError(f"{path} needs a get_config() that returns a Config, as dp_vae.py has.")
    return config, demo
