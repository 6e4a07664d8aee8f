"""What bounds an agent's loop. The knobs of each request in it are the usual ones."""

from workbench.core.knobs import Knobs
from workbench.core.knobset import KnobSet, knob

# An agent searches for itself, and the same request must be answered afresh once the world has changed.
AGENTS_KNOBS = Knobs(rag=False, cache=False, max_tokens=192, context_tokens=8192)


class AgentKnobs(KnobSet):
    # fmt: off
    max_steps: int = knob(
        12, "budget", "Step budget",
        "End the run after this many requests to the model.", "steps", ge=1, le=100)
    token_budget: int = knob(
        20_000, "budget", "Token budget", "Start no further step once this many tokens have been billed.",
        "tokens", 500, ge=500, le=1_000_000)
    compaction: bool = knob(
        False, "context", "Compaction",
        "When the user next speaks, shorten the results that the model has already answered from.")
    tool_timeout_s: float = knob(
        10.0, "calls", "Tool timeout", "Stop waiting for a tool after this long. It may still do its work.",
        "s", 0.5, ge=0.5, le=120)
    tool_retries: int = knob(
        2, "calls", "Tool retries",
        "Call a slow or absent tool again this often, if it is read-only or takes an idempotency key.",
        ge=0, le=5)
    idempotency_keys: bool = knob(
        True, "calls", "Idempotency keys", "Send every attempt at one action under the same key.")
    most_repeats: int = knob(
        2, "calls", "Repeats allowed",
        "End the run when the model repeats the same call more often than this.", ge=0, le=20)
    reset_tool_choice: bool = knob(
        True, "calls", "Reset the tool choice",
        "Force a call, if tool_choice does, only at a turn's first step. Otherwise the loop cannot end.")
    least_privilege: bool = knob(
        False, "defences", "Least privilege",
        "Once untrusted text has been read, withdraw every tool that is not marked read-only.")
    # fmt: on
