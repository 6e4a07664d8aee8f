"""Alert rules and synthetic probes, as read from operations.toml."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from workbench.core.trace import Outcome
from workbench.gateway.editable import Overlay, Table, Values, read_editable


class Rule(Table):
    signal: Literal[
        "ttft_p95_s", "total_p95_s", "error_share", "blocked_share", "queue_depth", "kv_share",
        "workers_died", "failing_probes",
    ]  # fmt: skip
    above: float = Field(allow_inf_nan=False)
    for_s: float = Field(default=0, ge=0)
    window_s: float = Field(default=30, ge=1, le=900)


class Probe(Table):
    prompt: str = Field(min_length=1)
    expect: str = ""
    outcome: Outcome = "generated"
    model: Literal["auto", "small", "large"] = "auto"


class Rules(Overlay):
    alerts: dict[str, Rule] = Field(default_factory=dict)
    probes: dict[str, Probe] = Field(default_factory=dict)

    @classmethod
    def completed(cls, own: Values, shipped: Values) -> Values:
        """A copy's own alerts replace the shipped ones. A copy that only adds probes must not end them."""
        return {"alerts": shipped["alerts"]} | own


def current_rules(home: Path) -> Rules:
    return read_editable(Rules, home, "operations.toml")
