"""The labelled answers that the marker is fitted and measured on."""

import hashlib
import json
import tomllib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

OUR_ANSWERS = Path(__file__).resolve().parents[1] / "benchmarks" / "data" / "marking"
# The model reads a few hundred words a second, so each question gives only some of its answers.
_ANSWERS_PER_QUESTION = {"scientsbank": 12, "beetle": 20, "saf": 14}
_VERDICTS = {"correct": "made", "contradictory": "contradicted", "incorrect": "missing"}
_ONE_QUESTION_RESERVED_IN = 5


class Example(NamedTuple):
    source: str
    kind: str
    question: str
    answer: str
    point: str
    label: str  # made, contradicted or missing


def our_examples(part: str) -> Iterator[Example]:
    """Model-written and model-labelled. The part is how the names of its files begin."""
    for path in sorted(OUR_ANSWERS.glob(f"{part}-*.toml")):
        for question in tomllib.loads(path.read_text(encoding="utf-8"))["questions"]:
            for answer in question["answers"]:
                for point, label in zip(question["points"], answer["labels"], strict=True):
                    yield Example(part, answer["kind"], question["question"], answer["text"], point, label)


def students_examples(folder: Path, *, reserved: bool) -> Iterator[Example]:
    """Marked by people. Every fifth question of each source is reserved for the benchmark, and not fitted."""
    sources: dict[str, dict[str, list[Example]]] = defaultdict(lambda: defaultdict(list))
    for line in (folder / "short_answers.jsonl").read_text(encoding="utf-8").splitlines():
        row = json.loads(line)
        # SAF gives a score, and only full marks count as correct.
        label = _VERDICTS[row["label"]] if "label" in row else "made" if row["score"] == 1 else "missing"
        example = Example(row["source"], "student", row["question"], row["answer"], row["reference"], label)
        sources[example.source][example.question].append(example)
    for source, questions in sources.items():
        for place, question in enumerate(sorted(questions, key=_shuffled)):
            if (place % _ONE_QUESTION_RESERVED_IN == 0) == reserved:
                examples = sorted(questions[question], key=lambda example: _shuffled(example.answer))
                yield from examples[: _ANSWERS_PER_QUESTION[source]]


def _shuffled(text: str) -> bytes:
    """An order that looks random, and is the same everywhere."""
    return hashlib.sha256(text.encode()).digest()
