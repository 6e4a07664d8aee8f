"""Shipped TOML files that a user overrides by saving a copy in the home."""

import functools
import tomllib
from decimal import Decimal
from pathlib import Path
from typing import Any, TypeVar, cast

from pydantic import BaseModel, ConfigDict, ValidationError

from workbench.core.errors import WorkbenchError, explain
from workbench.core.resources import DATA
from workbench.store import translations

Values = dict[str, Any]

_UNKNOWN_KEY = "there is no such key, so check its spelling and its table"


class Table(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Overlay(Table):
    """A file whose copy is laid over the shipped one, so that a gap never means free or unlimited.

    Gaps are normal: a copy that was saved last year lacks whatever has been added since.
    """

    @classmethod
    def completed(cls, own: Values, shipped: Values) -> Values:
        return _laid_over(own, shipped)


Kind = TypeVar("Kind", bound=Table)


def read_editable(kind: type[Kind], home: Path, name: str) -> Kind:
    """The home's copy is read afresh each time, so that an edit applies to the next request."""
    path = home / name
    try:
        text = path.read_text("utf-8-sig") if path.exists() else _shipped(name)
        return cast(Kind, _parse(kind, name, text))
    except ValidationError as error:
        raise WorkbenchError(f"{path} needs fixing: {explain(error, unknown=_UNKNOWN_KEY)}.") from None
    except (OSError, ValueError) as error:
        raise WorkbenchError(f"{path} cannot be read as UTF-8 TOML: {error}.") from None


@functools.cache
def _shipped(name: str) -> str:
    return (DATA / name).read_text("utf-8")


@functools.lru_cache(maxsize=16)
def _parse(kind: type[Table], name: str, text: str) -> Table:
    values = translations.editable(name, tomllib.loads(text, parse_float=Decimal))
    if issubclass(kind, Overlay):
        values = kind.completed(values, tomllib.loads(_shipped(name), parse_float=Decimal))
    return kind.model_validate(values)


def _laid_over(own: Values, shipped: Values) -> Values:
    values = shipped | own
    for key, value in own.items():
        if isinstance(value, dict) and isinstance(shipped.get(key), dict):
            values[key] = _laid_over(value, shipped[key])
    return values
