"""`aai-corpus.toml`: what a lab's files do not state. docs/your-corpus.md explains it."""

import difflib
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

import pydantic
from pydantic import AfterValidator, BeforeValidator, Field

from aai_jax.corpus.ema import RATES_HZ
from aai_jax.corpus.text import read_text
from aai_jax.errors import InputError

FILE_NAME = "aai-corpus.toml"
FORMAT_VERSION = 1
MILLIMETRES = {"mm": 1.0, "cm": 10.0, "m": 1000.0, "um": 0.001}


def _lower(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str | int) else value


def _sensor_map(sensors: dict[str, Any]) -> dict[str, Any]:
    mapped = {name.upper(): source for name, source in sensors.items() if source != ""}
    for name in mapped:
        if not re.fullmatch("[A-Z][A-Z0-9]*", name):
            raise ValueError(f"a sensor's name has letters and digits only, unlike '{name}'")
    owners: dict[str, str] = {}
    for name, source in mapped.items():
        for part in _listed(source):
            if part.casefold() in owners:
                raise ValueError(f"{owners[part.casefold()]} and {name} are both {part}")
            owners[part.casefold()] = name
    return mapped


def _axis(value: str) -> str:
    if not re.fullmatch("[+-]?[xyz]|", value):
        raise ValueError('an axis is "x", "y" or "z", with a minus if it points the other way')
    return value


Axis = Annotated[str, BeforeValidator(_lower), AfterValidator(_axis)]
Rate = Annotated[float, Field(ge=RATES_HZ[0], le=RATES_HZ[1])]
Patterns = Annotated[tuple[str, ...], BeforeValidator(_listed)]


class Setup(
    pydantic.BaseModel, frozen=True, extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False
):
    """What may differ from one recording day to the next."""

    # A sensor of the file, or its two columns: forward and up.
    sensors: Annotated[dict[str, str | tuple[str, str]], AfterValidator(_sensor_map)] = {}
    forward: Axis = ""
    up: Axis = ""
    units: Annotated[Literal["mm", "cm", "m", "um", ""], BeforeValidator(_lower)] = ""
    rate: Annotated[Rate | None, BeforeValidator(lambda value: value or None)] = None
    rotate_degrees: Annotated[float, Field(ge=-180, le=180)] = 0.0
    audio_channel: pydantic.PositiveInt | None = None
    audio_delay: Annotated[float, Field(ge=-60, le=60)] = 0.0
    speaker: str = ""


class Description(Setup, frozen=True):
    format_version: int = FORMAT_VERSION
    files: str = ""  # Empty for a published corpus, which takes `leave_out` and `accept` only.
    leave_out: Patterns = ()
    accept: Patterns = ()
    prompts: str | dict[str, str] = ""
    phone_tier: str = ""
    sentence_tier: str = ""
    sessions: dict[str, Setup] = {}


def _folded(content: dict[str, Any], path: Path) -> dict[str, Any]:
    folded = {
        key.casefold(): _folded(value, path) if isinstance(value, dict) else value
        for key, value in content.items()
    }
    if len(folded) < len(content):
        keys = [key.casefold() for key in content]
        raise InputError(f"{path} sets {max(keys, key=keys.count)} twice. Remove one.")
    return folded


def _parsed(path: Path) -> dict[str, Any]:
    text = read_text(path)
    try:
        return _folded(tomllib.loads(text), path)
    except tomllib.TOMLDecodeError as error:
        where = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(where[1]) - 1] if where else text.strip().rpartition("\n")[2]
        raise InputError(
            f"{path} cannot be read at '{line.strip()[:60]}': {error}. Write each setting once, as "
            'name = "text", name = 1.5 with a decimal point, or name = ["a", "b"] with commas, '
            "and put # before a title or a note."
        ) from error


def _explain(error: pydantic.ValidationError) -> str:
    fault = error.errors()[0]
    place = [part for part in map(str, fault["loc"]) if part != "str" and "[" not in part]
    if fault["type"] == "extra_forbidden":
        if place[-1] in Description.model_fields:
            return f"{place[-1]} belongs above the first line in square brackets"
        close = difflib.get_close_matches(place[-1], Description.model_fields, n=1)
        return f"there is no setting {place[-1]}" + "".join(f"; write {name}" for name in close)
    given = "" if isinstance(fault["input"], dict) else f" cannot be {fault['input']!r}"
    return f"{'.'.join(place)}{given}: {fault['msg'].removeprefix('Value error, ')}"


def read_description(path: Path) -> Description:
    content = _parsed(path)
    if isinstance(version := content.get("format_version"), int) and version > FORMAT_VERSION:
        raise InputError(f"{path} was written for a newer aai-jax. Upgrade aai-jax to open it.")
    tables = (content.get(name) for name in ("sensors", "prompts"))
    keys = (key for table in tables if isinstance(table, dict) for key in table)
    if stray := next((key for key in keys if key in Description.model_fields), None):
        raise InputError(f"In {path}, {stray} belongs above the first line in square brackets.")
    try:
        description = Description.model_validate(content)
    except pydantic.ValidationError as error:
        raise InputError(f"In {path}, {_explain(error)}.") from error
    idle = description.model_fields_set - {"format_version", "leave_out", "accept", "files"}
    if idle and not description.files:
        raise InputError(f'{path} sets {min(idle)} but no files. Add a line like files = "*.pos".')
    return description
