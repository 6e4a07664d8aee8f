"""How often `bench.mark` is right, and how long it takes: python benchmarks/marking.py DATA_FOLDER

It marks the held-out answers in data/marking, which are model-written and model-labelled, and the students'
answers to those questions of the folder's short_answers.jsonl (myrosia/semeval-2013-task7 and SebOchs/SAF)
that the marker was not fitted on. It takes about five minutes on two cores. With WORKBENCH_INTERVIEWER_URL
set, it measures that server.
"""

import argparse
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from workbench import Workbench
from workbench.marking.measurement import Measurement

sys.path.append(str(Path(__file__).resolve().parents[1] / "scripts"))  # the fitting script's split is ours
from marking_corpus import Example, our_examples, students_examples
from marking_tricks import tricks

Marked = tuple[Example, str]  # with the marker's verdict

TIMED_WORDS = 200
TIMED_POINTS = 5
TIMED_ANSWERS = 7


def mark_all(bench: Workbench, examples: Iterable[Example]) -> list[Marked]:
    """An answer's points are marked in one call, as a page would have them."""
    by_answer: dict[tuple[str, str], list[Example]] = defaultdict(list)
    for example in examples:
        by_answer[example.question, example.answer].append(example)
    marked: list[Marked] = []
    for (question, answer), its_own in by_answer.items():
        marks = bench.mark(answer, [example.point for example in its_own], question=question)
        marked += [(example, mark.verdict) for example, mark in zip(its_own, marks, strict=True)]
    return marked


def report(name: str, marked: Sequence[Marked]) -> None:
    measured = Measurement.of([(example.label, verdict) for example, verdict in marked])
    agreed = statistics.mean((verdict == "made") == (one.label == "made") for one, verdict in marked)
    print(
        f"{name:16} {measured.pairs:4} pairs, {measured.share_unsure:5.1%} unsure, "
        f"{1 - measured.share_wrong:6.1%} right where sure, {agreed:6.1%} with unsure as no credit"
    )


def count(name: str, verdicts: Sequence[str], wanted: str) -> None:
    print(f"{name}: {verdicts.count(wanted)} of {len(verdicts)}")


def time_long_answers(bench: Workbench, examples: Sequence[Example]) -> list[float]:
    """Each is one question's answers, run together and cut to length."""
    seconds = []
    for question in list(dict.fromkeys(example.question for example in examples))[:TIMED_ANSWERS]:
        first = next(at for at, example in enumerate(examples) if example.question == question)
        words = " ".join(dict.fromkeys(example.answer for example in examples[first:])).split()
        points = list(dict.fromkeys(example.point for example in examples[first:]))
        began = time.perf_counter()
        bench.mark(" ".join(words[:TIMED_WORDS]), points[:TIMED_POINTS], question=question)
        seconds.append(time.perf_counter() - began)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, nargs="?", help="without it, the students' answers are left out")
    parser.add_argument("--time-only", action="store_true")
    options = parser.parse_args()
    held_out = list(our_examples("held-out"))

    with Workbench() as bench:
        bench.mark("This loads the model.", ["The model is loaded."])
        seconds = time_long_answers(bench, held_out)
        print(
            f"{TIMED_WORDS} words against {TIMED_POINTS} points: a median of "
            f"{statistics.median(seconds):.2f} s, and at most {max(seconds):.2f} s",
            flush=True,
        )
        if options.time_only:
            return

        ours = mark_all(bench, held_out)
        report("held out", ours)
        for kind in dict.fromkeys(example.kind for example in held_out):
            report(f"  {kind}", [pair for pair in ours if pair[0].kind == kind])
        opposites = [verdict for example, verdict in ours if example.label == "contradicted"]
        others = [verdict for example, verdict in ours if example.label != "contradicted"]
        count("Made points found", [verdict for one, verdict in ours if one.label == "made"], "made")
        count("Opposites credited", opposites, "made")
        count("Lists credited", [verdict for one, verdict in ours if one.kind == "list"], "made")
        count("Opposites called contradicted", opposites, "contradicted")
        count("Others called contradicted", others, "contradicted")

        by_rule = mark_all(bench, tricks(held_out))
        for kind in dict.fromkeys(example.kind for example, _ in by_rule):
            report(f"rule: {kind}", [pair for pair in by_rule if pair[0].kind == kind])

        if options.data:
            students = mark_all(bench, students_examples(options.data, reserved=True))
            report("students", students)
            for source in dict.fromkeys(example.source for example, _ in students):
                report(f"  {source}", [pair for pair in students if pair[0].source == source])
            contradictory = [verdict for example, verdict in students if example.label == "contradicted"]
            count("Students' contradictory answers credited", contradictory, "made")


if __name__ == "__main__":
    main()
