"""What a student may ask of the one machine that the whole class shares."""

from collections.abc import Sequence

from workbench.core.errors import InvalidInput
from workbench.core.knobset import KnobSet

LONGEST_ANSWER = 256  # tokens
MOST_SIMULATED = 50_000  # requests
# Other values would let one student take the machine, or step round the limits.
_ALLOWED: dict[str, Sequence[object]] = {
    "max_tokens": range(1, LONGEST_ANSWER + 1),
    "capacity": range(1, 129),
    "tier": ("account", "free"),
    "rate_limit": (True,),
    "limiter": ("token bucket",),  # each kind has its own count
    "monitor_abuse": (True,),
    "redact_names": (False,),
    "names": (False,),
    "step_times": ("roofline",),
    "queue": ("mine",),
}


def check_house_rules(knobs: KnobSet) -> None:
    for name, allowed in _ALLOWED.items():
        if name in knobs.specs() and getattr(knobs, name) not in allowed:
            limit = f"past {allowed[-1]}" if isinstance(allowed, range) else "to that"
            raise InvalidInput(
                f"In this class, only the instructor may set {knobs.specs()[name].title} {limit}."
            )
