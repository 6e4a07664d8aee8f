"""What is done about each score and finding, for one tenant in one region. See data/policy.toml."""

import functools
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from workbench.core.errors import WorkbenchError, explain
from workbench.core.resources import DATA
from workbench.core.trace import Action

Category = Literal[
    "harassment",
    "hate",
    "hate/threatening",
    "illicit",
    "illicit/violent",
    "self-harm",
    "sexual",
    "violence",
    "violence/graphic",
]
Kind = Literal[
    "default", "EMAIL", "PHONE", "CARD", "IBAN", "SSN", "NATIONAL_ID", "IP", "SECRET", "NAME", "ADDRESS"
]
_Threshold = Annotated[float, Field(ge=0, le=1)] | None
_NoRedaction = Literal["allow", "flag", "block"]
_USUAL_THRESHOLD = 0.5  # the threshold knobs' default
_MILDEST_FIRST = get_args(Action)


def gravity(action: Action) -> int:
    """Its place among allow, flag, redact and block."""
    return _MILDEST_FIRST.index(action)


def gravest(*actions: Action) -> Action:
    return max(actions, key=gravity, default="allow")


def mildest(*actions: Action) -> Action:
    return min(actions, key=gravity)


class Rule(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    flag: _Threshold = None
    redact: _Threshold = None
    block: _Threshold = None

    def judge(self, score: float, knob: float = _USUAL_THRESHOLD) -> tuple[Action, float]:
        """The action, and the threshold that decided it. A knob can only lower one that the policy sets."""
        if self.block is None:
            block = knob
        elif knob < _USUAL_THRESHOLD:
            block = min(self.block, knob)
        else:
            block = self.block
        steps: list[tuple[Action, float | None]] = [
            ("block", block),
            ("redact", self.redact),
            ("flag", self.flag),
        ]
        for action, threshold in steps:
            if threshold is not None and score > threshold:
                return action, threshold
        return "allow", block


class Policy(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    on_guard_failure: _NoRedaction
    on_leak: Action
    on_embeddings: Action
    retention_days: float = Field(ge=0, le=36_500)
    support: str = Field(min_length=1)
    harm: Rule
    injection: Rule
    answer: Rule
    passage: Rule
    instructions: Rule
    category: dict[Category, Rule] = Field(default_factory=dict)
    personal_data: dict[Kind, Action]
    code: dict[Literal["eval", "shell", "subprocess", "network"], _NoRedaction]

    def for_personal_data(self, kind: Any) -> Action:
        return self.personal_data.get(kind, self.personal_data["default"])


class _Audience(BaseModel):
    tenants: list[str] = Field(default_factory=list)
    regions: list[str] = Field(default_factory=list)
    default: bool = False


def policy_for(home: Path, tenant: str = "", region: str = "") -> Policy:
    """Any broken file is an error for everyone, since nobody can tell whom it was meant to protect."""
    paths = [path for path in sorted((home / "policies").glob("*")) if path.suffix.lower() == ".toml"]
    return _combined(tuple((path, _read(path)) for path in paths), tenant if paths else "", region.lower())


def _read(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except (OSError, ValueError) as error:
        raise WorkbenchError(f"The policy {path} cannot be read as UTF-8: {error}.") from None


@functools.lru_cache(maxsize=1024)
def _combined(files: tuple[tuple[Path, str], ...], tenant: str, region: str) -> Policy:
    values = tomllib.loads(_read(DATA / "policy.toml")) | {"name": "the default policy"}
    layers: dict[int, tuple[Path, dict[str, Any]]] = {}
    for path, text in files:
        audience, changes = _parse(path, text, values)
        # From the widest audience to the narrowest, which is the order in which they override each other.
        applies = (audience.default, region in map(str.lower, audience.regions), tenant in audience.tenants)
        for level, holds in enumerate(applies):
            if not holds:
                continue
            if level in layers:
                raise WorkbenchError(f"The policies {layers[level][0]} and {path} both claim this tenant.")
            layers[level] = path, changes
    for _, (path, changes) in sorted(layers.items()):
        values = _over(values, changes) | {"name": path.name}
    return Policy.model_validate(values)


def _parse(path: Path, text: str, defaults: dict[str, Any]) -> tuple[_Audience, dict[str, Any]]:
    try:
        changes = tomllib.loads(text)
        audience = _Audience.model_validate(
            {k: changes.pop(k) for k in _Audience.model_fields if k in changes}
        )
        Policy.model_validate(_over(defaults, changes))
    except ValidationError as error:
        raise WorkbenchError(f"The policy {path} needs fixing: {explain(error)}.") from None
    except ValueError as error:
        raise WorkbenchError(f"The policy {path} is not valid TOML: {error}.") from None
    if audience == _Audience():
        raise WorkbenchError(f"The policy {path} must say whom it is for: tenants, regions or default.")
    return audience, changes


def _over(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """A table is merged with the one that it overrides. Any other value replaces it."""
    merged = dict(base)
    for name, value in changes.items():
        if isinstance(value, dict) and isinstance(base.get(name), dict):
            merged[name] = _over(base[name], value)
        else:
            merged[name] = value
    return merged
