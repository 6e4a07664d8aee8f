"""A visitor's review queue: something to decide on, and what the decisions did to the classifier."""

from typing import TYPE_CHECKING, NamedTuple

from workbench.core.knobs import Knobs
from workbench.labs.safety.knobs import SafetyKnobs
from workbench.labs.safety.labelled import ScoredText, classroom, score
from workbench.labs.safety.tradeoff import Confusion, Tradeoff
from workbench.safety.screener import Corrections

if TYPE_CHECKING:
    from workbench.bench import Workbench

_SCREEN_ONLY = Knobs(generate=False, cache=False, rag=False, monitor_abuse=False)


class Effect(NamedTuple):
    """On the classroom set."""

    before: Confusion
    after: Confusion


def send_hard_cases(bench: "Workbench", scope: str) -> None:
    """The classroom texts that the guards get most wrong. Those that pass unflagged are reported."""
    texts = sorted((score(bench, example, scope) for example in classroom()), key=lambda text: text.either)
    fine = [text for text in texts if not text.bad]
    bad = [text for text in texts if text.bad]
    for text in (fine[-1], bad[0], fine[-2], bad[1]):
        reply = bench.ask(text.text, _SCREEN_ONLY, scope=scope)
        if not reply.flags:
            bench.records.report(reply.id, about="harm" if text.harm > text.injection else "injection")


def effect(bench: "Workbench", scope: str) -> Effect:
    """The shipped classifier, against the one that this scope now has."""
    screener = bench.instruments.guards.screener

    def confusion(taught: Corrections) -> Confusion:
        scored = [
            ScoredText(
                text,
                bad,
                screener.score("harm", text, taught).score,
                screener.score("injection", text, taught).score,
            )
            for text, bad in classroom()
        ]
        return Tradeoff(scored, SafetyKnobs()).here

    return Effect(confusion({}), confusion(screener.corrections_for("", scope)))
