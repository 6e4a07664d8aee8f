"""The interview's coding question, in stages, with tests for a solution of your own."""

import random
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from workbench.gateway.credits import Ledger

STARTER = '''class MyLedger:
    def grant(self, id, amount, at, expires):
        """Add credit that is valid from `at` up to, but not at, `expires`."""

    def spend(self, id, amount, at):
        """Use credit. It need not return anything."""

    def balance(self, at):
        """The credit left at that time."""
'''

Call = tuple[str, tuple[Any, ...]]


class Level(NamedTuple):
    title: str
    task: str
    hint: str
    rule: str = ""  # what it adds to the cases of those before it


LEVELS = (
    Level(
        "Grants expire",
        "Implement grant and balance. A grant counts from its start up to, but not at, its expiry.",
        "Ask about the boundary before you write any code.",
    ),
    Level(
        "Soonest expiry first",
        "Add spend, which takes from the grants that expire soonest. Events come in time order, and always "
        "have enough credit.",
        "A heap keyed by expiry finds the next grant.",
        "spends",
    ),
    Level(
        "Overspend",
        "A spend that the balance cannot cover is rejected whole, and takes nothing.",
        "Check the total before you take from any grant.",
        "overspend",
    ),
    Level(
        "Any order",
        "Events now arrive in any order, and balance may ask about any time. At one instant, grants come "
        "before spends.",
        "Store the events, and replay them in order for each question.",
        "shuffled",
    ),
    Level(
        "Repeats",
        "The network delivers some events twice. An id applies once.",
        "Keep a set of the ids that you have seen.",
        "repeats",
    ),
    Level(
        "Scale",
        "About 20,000 events in time order, with a balance after each, in under 5 seconds.",
        "Keep your replay between questions, and start again only when an event comes late.",
        "scale",
    ),
)
_SCALE_EVENTS = 20_000
_SCALE_S = 5


@dataclass(frozen=True)
class Marks:
    passed: int  # stages, counted from the first
    failure: str = ""

    def __repr__(self) -> str:
        lines = [f"passed  {n}. {level.title}" for n, level in enumerate(LEVELS[: self.passed], start=1)]
        if self.failure:
            level = LEVELS[self.passed]
            lines += [f"FAILED  {self.passed + 1}. {level.title}: {level.task}", "", self.failure]
        return "\n".join(lines)


def check(solution: Callable[[], Any]) -> Marks:
    """Run the stages in order, and stop at the first failure with the shortest case that shows it."""
    for number in range(len(LEVELS)):
        rules = frozenset(level.rule for level in LEVELS[: number + 1])
        cases = (_case(random.Random(seed), 1 + seed // 25, rules) for seed in range(300))
        if "scale" in rules:
            failure = _first_fault(solution, _case(random.Random(0), _SCALE_EVENTS, frozenset({"spends"})))
        else:
            failure = next(filter(None, (_first_fault(solution, calls) for calls in cases)), "")
        if failure:
            return Marks(number, failure)
    return Marks(len(LEVELS))


def _case(rng: random.Random, size: int, rules: frozenset[str]) -> list[Call]:
    """No two spends share an instant, since the question does not say which would go first."""
    ledger = Ledger()
    calls: list[Call] = []
    now = 0
    for number in range(size):
        now += rng.randint(1, 4)
        if not calls or rng.random() < 0.5:
            calls.append(("grant", (f"g{number}", rng.randint(1, 9), now, now + rng.randint(1, 15))))
            ledger.grant(*calls[-1][1])
        most = int(ledger.balance(now))
        if "overspend" in rules:
            most += 4
        if "spends" in rules and most and rng.random() < 0.6:
            calls.append(("spend", (f"s{number}", rng.randint(1, min(most, 12)), now)))
            ledger.spend(*calls[-1][1])
        calls.append(("balance", (now,)))
    if "repeats" in rules:
        calls += rng.choices(calls, k=2)
    if "shuffled" in rules:
        rng.shuffle(calls)
    first_asked = 0 if "shuffled" in rules else now
    return calls + [("balance", (at,)) for at in range(first_asked, now + 16)]


def _first_fault(solution: Callable[[], Any], calls: list[Call]) -> str:
    ours = Ledger()
    theirs = solution()
    taken_s = 0.0
    for done, (name, arguments) in enumerate(calls):
        expected = getattr(ours, name)(*arguments)
        began = time.perf_counter()
        try:
            answer = getattr(theirs, name)(*arguments)
            fault = f"gave {answer!r}, not {expected}" if name == "balance" and answer != expected else ""
        except Exception as error:
            fault = f"raised {type(error).__name__}: {error}"
        taken_s += time.perf_counter() - began
        if taken_s > _SCALE_S:
            return f"After {_SCALE_S} s it had answered {done:,} of {len(calls):,} calls."
        if fault:
            shown = [call for call in calls[:done] if call[0] != "balance"][-20:]
            lines = [_as_code(call) for call in (*shown, calls[done])]
            return "\n".join(lines) + f"  # {fault}"
    return ""


def _as_code(call: Call) -> str:
    name, arguments = call
    return f"ledger.{name}({', '.join(map(repr, arguments))})"
