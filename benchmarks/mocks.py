"""Sit three mocks as four candidates, and match questions and box names, all on the real models.

The candidates' words are model-written, by a writer who saw the questions and not the rubrics. Their figures
and drawings are scripted here.
"""

import argparse
import random
import tempfile
import time
import tomllib
from collections import Counter
from pathlib import Path
from statistics import fmean
from typing import Any

from workbench import Workbench
from workbench.core.resources import DATA
from workbench.course.interview import conversation
from workbench.course.interview.assessment import level_of
from workbench.course.interview.catalogue import read_walkthrough
from workbench.course.interview.design import Task
from workbench.course.interview.examining import examine
from workbench.course.interview.exchange import Exchange
from workbench.course.interview.interview import DESIGN_STEPS, Interview, new_attempt
from workbench.course.interview.listening import listen
from workbench.course.interview.matching import facts_asked_for, part_named
from workbench.course.interview.report import report
from workbench.course.whiteboard.diagram import Diagram
from workbench.marking.measurement import Measurement

HERE = Path(__file__).parent / "data"
# How far each candidate's figures are from the right ones, in turn.
ERRORS = {"strong": (1.05, 0.95), "middling": (1.1, 1.7), "weak": (0.1, 1.8), "bluffing": (10, 0.05)}
LABELS = {"m": "made", "c": "contradicted", "-": "missing"}


def source_of(name: str) -> str:
    return (DATA / "walkthroughs" / f"{name}.toml").read_text("utf-8")


def drawing(kind: str, interview: Interview, step: str) -> Diagram:
    task = interview.task(step)
    if kind == "strong":
        return task.reference
    if kind == "middling":  # the right boxes and size for a usual day, but nothing has a standby
        diagram = interview.task("architecture").reference
        for box in diagram.boxes:
            if box.settings.get("standby"):
                diagram = diagram.with_setting(box.id, "standby", False)
        return diagram
    # The other two draw the same few boxes and size none, so only their words and figures tell them apart.
    return task.drawing_of(list(task.architecture.components)[:3], {})


def words(kind: str, candidate: dict[str, Any], interview: Interview, asked: Exchange) -> str:
    """With nothing more to say, the weak candidate admits it, and the others pass."""
    topics = interview.topics(asked.step)
    topic = interview.topic(asked.topic)
    number = topics.index(topic)
    turn = len(conversation.answers_on(interview, topic.key))
    if asked.step == "estimate":
        error = ERRORS[kind][number % 2]
        return f"I make it about {error * interview.known.line(topic.name).value:.2f}"
    key = f"{asked.step} {number + 1}" if topic.name else asked.step
    if asked.move == "harder":
        return str(candidate.get("harder", {}).get(key, "I don't know."))
    answers = candidate.get(key, [])
    if turn < len(answers):
        return str(answers[turn])
    return "I don't know." if kind == "weak" and asked.step != "clarify" else ""


def sit(bench: Workbench, name: str, kind: str, candidate: dict[str, Any], seed: int) -> Interview:
    random.seed(seed)  # so that all four get the same numbers and topics
    attempt = new_attempt(name, source_of(name), "mock", 45)
    interview = Interview(attempt, attempt.started_at)
    for step in attempt.steps:
        conversation.carry_on(interview, step)
        if step in DESIGN_STEPS:
            diagram = drawing(kind, interview, step)
            interview.redesign(step, lambda _, drawn=diagram: drawn)  # type: ignore[misc]
            conversation.question_drawing(interview, step, examine(interview.task(step), diagram).result())
        while asked := conversation.waiting_in(interview, step):
            turn = len(conversation.answers_on(interview, asked.topic))
            conversation.say(interview, asked.topic, words(kind, candidate, interview, asked), turn)
            conversation.hear(interview, asked, listen(bench, interview, asked))
            conversation.carry_on(interview, step)
        interview.answer(step)
    interview.finish()
    return interview


def mocks(bench: Workbench, folder: Path | None) -> None:
    for seed, path in enumerate(sorted((HERE / "candidates").glob("*.toml")), start=1):
        print(path.stem)
        for kind, candidate in tomllib.loads(path.read_text("utf-8")).items():
            began = time.perf_counter()
            interview = sit(bench, path.stem, kind, candidate, seed)
            marks = interview.marks
            spoken = fmean(marks[step] for step in marks if step not in (*DESIGN_STEPS, "estimate"))
            moves = Counter(exchange.move for exchange in interview.attempt.transcript)
            follow_ups = {
                move: count for move, count in moves.most_common() if move not in ("question", "more")
            }
            print(
                f"  {kind:9} {interview.score:4.0%} {level_of(interview)}; words alone {spoken:.0%}; "
                f"{time.perf_counter() - began:.0f} s; {follow_ups}",
                flush=True,
            )
            if folder:
                (folder / f"{path.stem}-{kind}.md").write_text(report(interview), "utf-8")


def matching(bench: Workbench) -> None:
    embedder = bench.instruments.models.embedder
    results: dict[str, Counter[str]] = {"questions": Counter(), "boxes": Counter()}
    for name, cases in tomllib.loads((HERE / "interview-matching.toml").read_text("utf-8")).items():
        walkthrough = read_walkthrough(source_of(name))
        task = Task(walkthrough, "architecture")
        for text, wanted in cases["questions"].items():
            found = list(facts_asked_for(text, walkthrough.clarify, embedder).facts)
            results["questions"][outcome(wanted, found)] += 1
        for text, wanted in cases["boxes"].items():
            part = part_named(text, task, embedder)
            results["boxes"][outcome(wanted, [part] if part else [])] += 1
    for kind, counts in results.items():
        print(kind, dict(sorted(counts.items())))


def outcome(wanted: str, found: list[str]) -> str:
    if not wanted:
        return "has no match: given one" if found else "has no match: refused"
    if wanted in found:
        return "has a match: found"
    return "has a match: given another" if found else "has a match: refused"


def rubrics(bench: Workbench) -> Measurement:
    """How each candidate's first answer to each question is marked, against a model's labels."""
    counts: Counter[tuple[str, str]] = Counter()
    for name, by_kind in tomllib.loads((HERE / "candidates-labels.toml").read_text("utf-8")).items():
        candidates = tomllib.loads((HERE / "candidates" / f"{name}.toml").read_text("utf-8"))
        interview = Interview(new_attempt(name, source_of(name), "guided"), 0)
        for kind, labels in by_kind.items():
            for key, letters in labels.items():
                step, _, number = key.partition(" ")
                topic = interview.topics(step)[int(number or 1) - 1]
                question = interview.truth.fill(topic.question or interview.walkthrough.step(step).prompt)
                answer = candidates[kind][key][0]
                exchange = Exchange(topic=topic.key, move="question", question=question, answer=answer)
                interview.attempt.transcript = [exchange]
                heard = listen(bench, interview, exchange)
                verdicts = {finding.point: finding.verdict for finding in heard.findings}
                for point, letter in zip(topic.points | topic.traps, letters, strict=True):
                    if point in topic.points:
                        counts[LABELS[letter], verdicts.get(point, "missing")] += 1
    for (label, verdict), count in sorted(counts.items()):
        print(f"labelled {label}, marked {verdict}: {count}")
    return Measurement.of(list(counts.elements()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=("matching", "rubrics", "mocks"))
    parser.add_argument("--transcripts", type=Path, help="a folder for the mocks' reports")
    parser.add_argument("--store", action="store_true", help="keep our marker's figures for the pages")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as home, Workbench(home=home) as workbench:
        if arguments.part == "matching":
            matching(workbench)
        elif arguments.part == "mocks":
            mocks(workbench, arguments.transcripts)
        else:
            print(measured := rubrics(workbench))
            if arguments.store and workbench.instruments.marker.is_local:
                measured.store()
