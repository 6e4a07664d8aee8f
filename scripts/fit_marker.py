"""Fit the marker's head and print cross-validated figures: python scripts/fit_marker.py DATA_FOLDER

The folder holds short_answers.jsonl: students' answers marked by people, from myrosia/semeval-2013-task7
and SebOchs/SAF. They are joined by our model-labelled answers, and by those that `marking_tricks.py` makes
from them. The entailment model is frozen. It reads each pair once, which takes about half an hour on two
cores, and --cache keeps its states for the next run. Folds hold out whole questions.

Afterwards, run benchmarks/mocks.py rubrics --store, so that the pages report the new head's errors.
"""

import argparse
import hashlib
import json
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from marking_corpus import Example, our_examples, students_examples
from marking_tricks import tricks
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold
from tqdm import tqdm

from workbench.marking.head import HEAD_FILE, Chances, Head
from workbench.marking.passages import Answer
from workbench.settings import Settings
from workbench.workers.models import Models, Reader

FOLDS = 5
FIT_STRENGTH = 0.0008  # the inverse of the regularisation. There are only two examples for each input
# Beside a student's answer, as ours are more like an interview's. The larger sets weigh less.
OUR_WEIGHTS = {"short": 2.0, "by rule": 2.0, "near-misses": 1.5, "interviews": 1.0}


def state_of(example: Example, reader: Reader, cache: Path) -> np.ndarray | None:
    """None if the wording alone settles it, and the model would never be asked."""
    answer = Answer(example.answer, example.question, [example.point], reader.embed)
    if not answer.sentences:
        return None
    passage = answer.passage(example.point)
    digest = hashlib.sha256(json.dumps(passage.pair).encode()).hexdigest()
    path = cache / f"{digest}.npy"
    if not path.exists():
        np.save(path, reader.read([passage.pair])[0].state)
    state: np.ndarray = np.load(path)
    return state


def fit(states: np.ndarray, examples: Sequence[Example]) -> Head:
    labels = [Chances._fields.index(example.label) for example in examples]
    weights = [OUR_WEIGHTS.get(example.source, 1.0) for example in examples]
    mean = states.mean(axis=0)
    spread = states.std(axis=0)
    regression = LogisticRegression(C=FIT_STRENGTH, max_iter=500)
    regression.fit((states - mean) / spread, labels, weights)
    # The scaling is folded into the weights, so that the head is one multiplication.
    scaled = regression.coef_ / spread
    return Head(scaled, regression.intercept_ - scaled @ mean)


def cross_validate(states: np.ndarray, examples: Sequence[Example]) -> np.ndarray:
    """Each example's verdict, from a head that saw nothing of its question."""
    verdicts = np.empty(len(examples), dtype=object)
    for fitted, tested in GroupKFold(FOLDS).split(states, groups=[one.question for one in examples]):
        head = fit(states[fitted], [examples[at] for at in fitted])
        verdicts[tested] = [head.chances(state).verdict for state in states[tested]]
    return verdicts


def report(name: str, verdicts: np.ndarray, labels: np.ndarray) -> None:
    agrees = (verdicts == "made") == (labels == "made")
    sure = verdicts != "unsure"
    opposites = verdicts[labels == "contradicted"]
    print(
        f"{name:14} {len(labels):5} pairs, {1 - sure.mean():5.1%} unsure, {agrees[sure].mean():5.1%} right "
        f"where sure, {agrees.mean():5.1%} with unsure as no credit. "
        f"{(opposites == 'made').sum()} of {len(opposites)} opposites credited"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder of public data sets")
    parser.add_argument("--cache", type=Path, help="a folder for the model's states")
    options = parser.parse_args()
    short = list(our_examples("short"))
    every = [
        *short,
        *(example._replace(source="by rule") for example in tricks(short)),
        *our_examples("near-misses"),
        *our_examples("interviews"),
        *students_examples(options.data, reserved=False),
    ]

    models = Models(Settings())
    try:
        with tempfile.TemporaryDirectory() as scratch:
            cache = options.cache or Path(scratch)
            cache.mkdir(parents=True, exist_ok=True)
            read = [(example, state_of(example, models.marker, cache)) for example in tqdm(every)]
    finally:
        models.close()
    examples = [example for example, state in read if state is not None]
    states = np.array([state for _, state in read if state is not None])

    verdicts = cross_validate(states, examples)
    labels = np.array([example.label for example in examples])
    groups = np.array([example.source for example in examples])
    for group in dict.fromkeys(groups):
        report(group, verdicts[groups == group], labels[groups == group])

    HEAD_FILE.parent.mkdir(exist_ok=True)
    fit(states, examples).save(HEAD_FILE)


if __name__ == "__main__":
    main()
