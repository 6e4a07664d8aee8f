"""The knobs of the Agents lab."""

from collections.abc import Iterator
from typing import Annotated, Literal, get_args

from pydantic import BeforeValidator

from workbench.agents.knobs import AgentKnobs
from workbench.core.knobset import KnobSet, Moot, as_tuple, borrowed, knob

Fault = Literal["slow", "flaky", "down", "repeated"]
Defence = Literal["screening", "marking", "least privilege", "asking the user"]


class AgentLabKnobs(KnobSet):
    # fmt: off
    max_steps: int = borrowed(AgentKnobs, "max_steps", "budget", high=24)
    token_budget: int = borrowed(AgentKnobs, "token_budget", "budget", high=50_000)
    max_tokens: int = knob(
        384, "budget", "Max output tokens per step",
        "An answer is cut off at this length. A call that is cut off is never made, and ends the run.",
        "tokens", 16, ge=16, le=2_048)

    fault: Fault = knob(
        "slow", "faults", "The email tool is",
        "Slow sends the email, but its first reply comes late. Flaky fails once, and down fails every "
        "time. Repeated forces the agent to call the tool at every step, as tool_choice=required does.")
    tool_timeout_s: float = borrowed(AgentKnobs, "tool_timeout_s", "faults", default=1.0, high=5)
    tool_retries: int = borrowed(AgentKnobs, "tool_retries", "faults")
    most_repeats: int = borrowed(AgentKnobs, "most_repeats", "faults", high=5)

    defences: Annotated[tuple[Defence, ...], BeforeValidator(as_tuple)] = knob(
        get_args(Defence), "hijack", "Defences", "Each is tried alone, beside an agent that has none.")
    hijack_max_tokens: int = knob(
        64, "hijack", "Max output tokens per step",
        "These tasks need only short answers, and ten agents run for each defence, so the default is low.",
        "tokens", 16, ge=16, le=512)
    # fmt: on

    def moot(self) -> Iterator[Moot]:
        if self.fault != "slow":
            yield Moot(["tool_timeout_s"], "only the slow tool is ever late")
        if self.fault == "repeated":
            yield Moot(["tool_retries"], "with this fault the tool never fails")
