"""How a set of knobs is declared, checked and described. The sets themselves are declared elsewhere.

No knob is ignored in silence. A set says which of its knobs its own settings make `moot`, and a caller adds
those that its work cannot use. Whichever of them the user has moved is then `ignored`, and they are told.
"""

import contextlib
import difflib
import functools
import reprlib
import threading
from collections.abc import Collection, Iterable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, replace
from enum import Enum
from typing import Any, Literal, NamedTuple, Self, Union, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic.fields import FieldInfo

from workbench.core.errors import InvalidInput
from workbench.core.notices import notice

_is_told: ContextVar[bool] = ContextVar("told of ignored knobs", default=False)
_is_an_app = threading.Event()


class Api(Enum):
    """Who may set a request's knob through the API. The operator always may."""

    OPERATOR = "the operator"
    CALLER = "any caller"
    RAISE = "a caller may raise it, or switch it on"
    LOWER = "a caller may lower it"


class Key(Enum):
    """Whether a request's knob changes the answer's words, and so is part of the cache key."""

    NO = "no"
    YES = "yes"
    RAG = "with retrieval on"


def knob(
    default: Any, group: str, title: str, help: str, unit: str = "", step: float = 0, **more: Any
) -> Any:
    """`more` holds pydantic's limits, such as `ge`, and the optional fields of a KnobSpec."""
    extra: dict[str, Any] = {
        name: more.pop(name) for name in ("written_as", "api", "cache_key") if name in more
    }
    extra |= {"group": group, "unit": unit, "step": step}
    return Field(default, title=title, description=help, json_schema_extra=extra, **more)


def borrowed(owner: "type[KnobSet]", name: str, group: str, **changes: Any) -> Any:
    """Another set's knob, so that it is still declared only once."""
    spec = replace(owner.specs()[name], **changes)
    limits = {"ge": spec.low, "le": spec.high, "max_length": spec.max_length}
    return knob(spec.default, group, spec.title, spec.help, spec.unit, spec.step, **limits)


def as_tuple(value: Any) -> Any:
    """Let one string, or nothing, stand for a list."""
    return [value] if isinstance(value, str) else value or ()


@dataclass(frozen=True)
class KnobSpec:
    """A knob's declaration, in the form that widgets and the reference need."""

    name: str
    group: str
    title: str
    help: str
    unit: str
    step: float
    default: Any
    choices: tuple[str, ...]
    low: float | None
    high: float | None
    max_length: int | None
    written_as: str = ""  # what is allowed, in words, for a text of a fixed form
    api: Api = Api.OPERATOR
    cache_key: Key = Key.YES

    @property
    def allowed(self) -> str:
        if isinstance(self.default, bool):
            return "true or false"
        if self.choices:
            return (
                f"{'one or more' if isinstance(self.default, tuple) else 'one'} of {', '.join(self.choices)}"
            )
        if isinstance(self.default, tuple):
            return f"up to {self.max_length} strings of 1 to 200 characters"
        if self.written_as:
            return self.written_as
        if isinstance(self.default, str):
            return f"text of up to {self.max_length:,} characters"
        if self.default is None:
            return "a whole number that fits 64 bits"
        kind = "a number" if isinstance(self.default, float) else "a whole number"
        return f"{kind} from {self.low:,} to {self.high:,} {self.unit}".rstrip()


class Moot(NamedTuple):
    """Knobs that can have no effect. `why` completes "It has no effect, because"."""

    names: Collection[str]
    why: str
    even_if_off: bool = False  # what they switch goes on regardless, so switching it off is ignored too


@contextlib.contextmanager
def already_told() -> Iterator[None]:
    """For work whose knobs were checked as a whole, or are explained on a page. Its steps then keep quiet."""
    token = _is_told.set(True)
    try:
        yield
    finally:
        _is_told.reset(token)


@contextlib.contextmanager
def told_by_the_app() -> Iterator[None]:
    """`already_told` for every thread, since Streamlit runs fragments and callbacks outside their page.

    The app's pages and API each explain ignored knobs to their own user, who cannot see the terminal.
    """
    _is_an_app.set()
    try:
        yield
    finally:
        _is_an_app.clear()


class KnobSet(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def __init__(self, /, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            names = dict.fromkeys(str(problem["loc"][0]) for problem in error.errors())
            raise InvalidInput(" ".join(self._complain(name, values[name]) for name in names)) from None

    @classmethod
    @functools.cache
    def specs(cls) -> dict[str, KnobSpec]:
        return {name: _describe(name, field) for name, field in cls.model_fields.items()}

    @classmethod
    def in_group(cls, group: str) -> list[str]:
        return [name for name, spec in cls.specs().items() if spec.group == group]

    @classmethod
    def all_but(cls, names: Collection[str]) -> list[str]:
        return [name for name in cls.specs() if name not in names]

    def moot(self) -> Iterable[Moot]:
        """The knobs that this set's other settings leave with nothing to do. A set overrides it."""
        return ()

    def why_moot(self, *also: Moot) -> dict[str, str]:
        """For each knob that can have no effect, the first reason. `also` are the caller's own rules."""
        reasons: dict[str, str] = {}
        for rule in (*also, *self.moot()):
            for name in rule.names:
                reasons.setdefault(name, rule.why)
        return reasons

    def ignored(self, *also: Moot, base: Self | None = None) -> dict[str, str]:
        """Those of `why_moot` that were moved from the defaults, or from `base`."""
        defaults = {name: spec.default for name, spec in self.specs().items()} if base is None else vars(base)
        moved = {name: value for name, value in vars(self).items() if value != defaults[name]}
        reasons: dict[str, str] = {}
        for rule in (*also, *self.moot()):
            for name in rule.names:
                # Whoever switches off what would not happen anyway has got what they asked for.
                if name in moved and (rule.even_if_off or not _is_off(moved[name])):
                    reasons.setdefault(name, rule.why)
        return reasons

    def notice_ignored(self, *also: Moot, base: Self | None = None) -> None:
        """For a public call to make as it begins."""
        notice_knobs(self.ignored(*also, base=base))

    def replace(self, /, **changes: Any) -> Self:
        """A validated copy with some knobs changed."""
        copy = type(self)(**vars(self) | changes)
        # Pydantic's record of which were given, so that a knob that nobody set still counts as unset.
        copy.model_fields_set.intersection_update(self.model_fields_set | changes.keys())
        return copy

    def nearest(self, /, **numbers: float) -> Self:
        """A copy with some knobs as near to these numbers as their limits allow."""
        specs = self.specs()
        changes = {}
        for name, number in numbers.items():
            low, high = specs[name].low, specs[name].high
            assert low is not None and high is not None
            changes[name] = min(high, max(low, number))
        return self.replace(**changes)

    def differences(self, other: Self) -> list[str]:
        return [name for name, value in vars(self).items() if getattr(other, name) != value]

    def describe(self, names: Iterable[str]) -> str:
        """Some knobs in words, such as "Cache off, Temperature 0.7"."""
        return ", ".join(f"{self.specs()[name].title} {_in_words(getattr(self, name))}" for name in names)

    @classmethod
    def _complain(cls, name: str, value: Any) -> str:
        if name not in cls.specs():
            if near := difflib.get_close_matches(name.lower(), cls.specs()):
                return f"There is no knob named {name}. Did you mean {' or '.join(near)}?"
            return f"There is no knob named {name}. The knobs are: {', '.join(cls.specs())}."
        return f"{name} must be {cls.specs()[name].allowed}, not {reprlib.repr(value)}."


def no_effect(reasons: dict[str, str]) -> list[str]:
    """A sentence for each reason, with the knobs that it applies to."""
    by_reason: dict[str, list[str]] = {}
    for name, why in reasons.items():
        by_reason.setdefault(why, []).append(name)
    sentences = []
    for why, (*others, last) in by_reason.items():
        subject = f"knobs {', '.join(others)} and {last} have" if others else f"knob {last} has"
        sentences.append(f"The {subject} no effect, because {why}.")
    return sentences


def notice_knobs(reasons: dict[str, str]) -> None:
    if not (_is_told.get() or _is_an_app.is_set()):
        for sentence in no_effect(reasons):
            notice(sentence)


def _is_off(value: Any) -> bool:
    return value is False or value in ("never", "none", "off")


def _in_words(value: Any) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    return reprlib.repr(value)


def _describe(name: str, field: FieldInfo) -> KnobSpec:
    extra: Any = field.json_schema_extra

    def limit(kind: str) -> Any:
        return next((getattr(rule, kind) for rule in field.metadata if hasattr(rule, kind)), None)

    # Of a list of choices, or of choices that can also be something else, the choices come first.
    kind = (
        get_args(field.annotation)[0] if get_origin(field.annotation) in (tuple, Union) else field.annotation
    )
    return KnobSpec(
        name=name,
        title=field.title or name,
        help=field.description or "",
        default=field.default,
        choices=get_args(kind) if get_origin(kind) is Literal else (),
        low=limit("ge"),
        high=limit("le"),
        max_length=limit("max_length"),
        **extra,
    )
