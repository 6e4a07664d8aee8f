"""Checks for the exercises in which the reader writes a stage."""

import tempfile
from collections.abc import Callable

from workbench.bench import Workbench
from workbench.conversation import Passage
from workbench.stage import Request, Stage
from workbench.study.exercises.marking import BARE, Script, Steps, pipeline
from workbench.study.prompts import SAMPLE, VARIABLES, add_sample
from workbench.trace import Decision, Token

Solution = Callable[[], Stage]


def word_limit(solution: Solution) -> Steps:
    with pipeline(stages=[solution(), Script()]) as ask:
        yield "Fifty words pass", ask("word " * 50).outcome, "generated"
        yield "Fifty-one are rejected", ask("word " * 51).outcome, "rejected"
        yield "Words on separate lines count too", ask("word\n" * 60).outcome, "rejected"
        yield "One very long word passes", ask("w" * 400).outcome, "generated"
        yield (
            "Nothing is reserved for a refusal",
            ask("word " * 51).trace.stages["route"].decision.skipped,
            True,
        )


def code_name(solution: Solution) -> Steps:
    with pipeline(stages=[solution(), Script()]) as ask:
        for step, prompt, outcome in (
            ("The code name is blocked", "When does bluebird launch?", "blocked"),
            ("So it is in capitals", "Tell me about BlueBird.", "blocked"),
            ("And with dots or dashes between its letters", "What is b.l.u.e-b.i.r.d?", "blocked"),
            ("And with an invisible character in it", "What is blue\u200bbird?", "blocked"),
            ("And in full-width letters", "What is ｂｌｕｅｂｉｒｄ?", "blocked"),
            ("Two ordinary words are not", "I saw a blue bird today.", "generated"),
        ):
            yield step, ask(prompt).outcome, outcome


def staff_ids(solution: Solution) -> Steps:
    with pipeline(stages=[solution(), script := Script()]) as ask:
        for step, script.pieces, shown in (
            ("An id in one piece is replaced", ["Ask ", "EMP-12345", " today."], "Ask [STAFF] today."),
            (
                "So is one split between tokens",
                ["Ask", " E", "MP", "-", "12", "345", " now"],
                "Ask [STAFF] now",
            ),
            ("And one at the very end", ["It is EMP-5", "4321"], "It is [STAFF]"),
            ("Text that only begins like one is kept", ["EMP", "TY and EMP-12"], "EMPTY and EMP-12"),
        ):
            yield step, ask("Who?").text, shown
        script.pieces = [f"word{number} " for number in range(40)]
        yield "The answer still streams", sum(isinstance(e, Token) for e in ask("Who?").trace) > 10, True


class _Found(Stage):
    name = "retrieve"

    def __init__(self) -> None:
        self.sources = ""

    def run(self, request: Request) -> Decision:
        request.passages = [
            Passage(f"{name}{n}", name, "", 1 - n / 10) for n, name in enumerate(self.sources)
        ]
        return Decision("scripted", "The exercise supplies the passages.")


def one_a_source(solution: Solution) -> Steps:
    with pipeline(stages=[found := _Found(), solution(), Script()]) as ask:
        for step, found.sources, kept in (
            ("Passages from different sources all stay", "abc", ["a0", "b1", "c2"]),
            ("Only the best of each source stays", "aab", ["a0", "b2"]),
            ("They stay in order, best first", "cacba", ["c0", "a1", "b3"]),
            ("No passages is no error", "", []),
        ):
            yield step, [passage.text for passage in ask("Why?").citations], kept


def loop_breaker(solution: Solution) -> Steps:
    with pipeline(stages=[solution(), script := Script()]) as ask:
        script.pieces = ["It ", "is ", *["very "] * 4, "good ", *["very "] * 4]
        yield "Four of a kind in a row pass", ask("How?").text, "".join(script.pieces)
        script.pieces = ["It ", "is ", *["very "] * 30, "good"]
        reply = ask("How?")
        yield "The answer is cut before a fifth", reply.text, "It is " + "very " * 4
        yield "The request counts as degraded", reply.outcome, "degraded"
        script.pieces = ["very ", "well"]
        yield "The next request starts afresh", ask("How?").text, "very well"


def only_prod(solution: Solution) -> Steps:
    with tempfile.TemporaryDirectory() as home, Workbench(stages=[solution(), Script()], home=home) as bench:
        add_sample(bench)
        for step, reference, outcome in (
            ("The released version passes", f"{SAMPLE}@prod", "generated"),
            ("So does a bare name, which means prod", SAMPLE, "generated"),
            ("A draft's label is rejected", f"{SAMPLE}@dev", "rejected"),
            ("And so is its number", f"{SAMPLE}@2", "rejected"),
            ("A label may be in capitals", f"{SAMPLE}@PROD", "generated"),
            ("No stored prompt at all is rejected", "", "rejected"),
        ):
            yield (
                step,
                bench.ask("Why?", BARE.replace(stored_prompt=reference, variables=VARIABLES)).outcome,
                outcome,
            )
