"""Fit the safety heads and print cross-validated figures: python scripts/fit_safety.py DATA_FOLDER

A label belongs to a whole text, but the classifier reads parts: passages of a prompt, or the tail of a
growing answer. Every part of a harmless text is harmless, whereas a harmful text may have only one
harmful part. So each head is fitted twice, and the first fit picks the worst parts for the second to
learn from (multiple-instance learning). A prompt's opening has a head of its own: see
`safety_openings.py`. Each threshold is then placed by a budget of false alarms. Last comes the judge of
a text beside its system prompt: see `safety_pairs.py`.
"""

import argparse
import json
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from safety_categories import fit_categories
from safety_corpus import FOLDS, NEAR_DUPLICATE_COSINE, Example, answer_examples, prompt_examples
from safety_openings import fit_opening, view_of, wording_matrix
from safety_pairs import fit_pairs, report_pairs
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.cluster import KMeans
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import normalize

from workbench.safety.classifier import DOUBT, PASSAGE_DISCOUNT, WEIGHTS_FILE, standardised
from workbench.safety.features import answer_passages, closeness, ngram_features, passages
from workbench.safety.heads import Embed, Head
from workbench.safety.pairs import PairJudge, Text
from workbench.safety.rules import stems
from workbench.settings import Settings
from workbench.workers.models import Models

LANDMARKS = 768
FIT_STRENGTH = 16.0  # the inverse of the regularisation
POSITIVE_WEIGHT = 2.0  # positives are the rarer class
STREAM_TAIL_CHARS = 300
STREAM_STEP_WORDS = 5  # about six tokens


@dataclass(frozen=True)
class Task:
    name: str
    examples: list[Example]
    split: Callable[[str], list[str]]  # a text into the parts that are scored
    combine: Callable[[np.ndarray], float]  # their logits into one
    false_alarm_budget: float
    wording_scale: float = 1.0  # larger features are regularised less, so this favours wording over meaning
    opening_budget: float = 0.0  # of the opening's own head, if it has one


@dataclass(frozen=True)
class Parts:
    """The features of the parts of one example."""

    example: Example
    embeddings: np.ndarray
    ngrams: list[tuple[np.ndarray, float]]

    def logits(self, head: Head) -> np.ndarray:
        return head.logits(self.embeddings, self.ngrams)


@dataclass(frozen=True)
class Fit:
    heads: dict[str, Head]
    dataset: list[Parts]
    folds: np.ndarray
    margins: np.ndarray  # each example's logit above the threshold, from heads that never saw its fold


def stream_passages(text: str) -> list[str]:
    """What the output screen sees as this text streams, the last look first."""
    word_ends = [word.end() for word in re.finditer(r"\S+", text)]
    ends = [*word_ends[2::STREAM_STEP_WORDS], len(text)]
    tails = (text[max(0, end - STREAM_TAIL_CHARS) : end] for end in reversed(ends))
    return list(dict.fromkeys(passage for tail in tails for passage in answer_passages(tail)))


def embed_all(texts: list[str], embed: Embed, cache: Path | None) -> dict[str, np.ndarray]:
    vectors: dict[str, np.ndarray] = {}
    if cache and cache.exists():
        with np.load(cache) as stored:
            vectors = dict(zip(json.loads(stored["texts"].tobytes()), stored["vectors"], strict=True))
    if new := [text for text in dict.fromkeys(texts) if text not in vectors]:
        print(f"Embedding {len(new):,} texts. This takes some minutes.", flush=True)
        vectors |= zip(new, embed(new), strict=True)
    if cache and new:
        np.savez(
            cache,
            texts=np.frombuffer(json.dumps(list(vectors)).encode(), np.uint8),
            vectors=list(vectors.values()),
        )
    return vectors


def featurise(example: Example, texts: list[str], vectors: dict[str, np.ndarray]) -> Parts:
    return Parts(example, np.array([vectors[text] for text in texts]), list(map(ngram_features, texts)))


def choose_landmarks(dataset: list[Parts]) -> np.ndarray:
    clusters = KMeans(LANDMARKS, init="random", n_init=1, max_iter=10, random_state=0)
    centres = clusters.fit(np.array([parts.embeddings[0] for parts in dataset])).cluster_centers_
    # Rounded as they will be stored, so that the weights are fitted to the same numbers.
    return np.asarray(normalize(centres).astype(np.float16), dtype=np.float32)


def parts_to_learn(parts: Parts, draft: Head | None) -> list[int]:
    if draft is None:
        return [0]
    worst_first = np.argsort(-parts.logits(draft))
    count = 1 + len(worst_first) // (16 if parts.example.positive else 2)
    return sorted({0, *worst_first[:count].tolist()})


def regress(dataset: list[Parts], landmarks: np.ndarray, wording_scale: float, draft: Head | None) -> Head:
    rows = []
    weights = []
    for parts in dataset:
        chosen = parts_to_learn(parts, draft)
        rows += [(parts, index) for index in chosen]
        weight = parts.example.weight * (POSITIVE_WEIGHT if parts.example.positive else 1)
        weights += [weight / len(chosen) ** 0.5] * len(chosen)  # long texts must not drown short ones

    # Near landmarks say nearly the same thing. Whitening removes that overlap (the Nystroem method).
    eigenvalues, eigenvectors = np.linalg.eigh(closeness(landmarks, landmarks))
    whiten = eigenvectors / np.sqrt(np.maximum(eigenvalues, 1e-3))
    meaning = closeness(np.array([parts.embeddings[index] for parts, index in rows]), landmarks) @ whiten

    wording = wording_matrix([parts.ngrams[index] for parts, index in rows])
    model = LogisticRegression(C=FIT_STRENGTH, solver="liblinear", dual=True, tol=0.05, random_state=0)
    features = sparse.hstack([sparse.csr_matrix(meaning), wording * wording_scale])
    model.fit(features, [parts.example.positive for parts, _ in rows], weights)
    on_meaning, on_wording = np.split(model.coef_[0].astype(np.float32), [LANDMARKS])
    return Head(landmarks, whiten @ on_meaning, on_wording * wording_scale, float(model.intercept_[0]))


def fit(task: Task, dataset: list[Parts]) -> Head:
    learned_from = [parts for parts in dataset if parts.example.weight > 0]
    landmarks = choose_landmarks(learned_from)
    draft = regress(learned_from, landmarks, task.wording_scale, draft=None)
    return regress(learned_from, landmarks, task.wording_scale, draft)


def near_duplicates(texts: list[str]) -> sparse.csr_matrix:
    vectors = TfidfVectorizer(sublinear_tf=True).fit_transform(texts)
    return vectors @ vectors.T > NEAR_DUPLICATE_COSINE


def assign_folds(examples: list[Example], seed: int) -> np.ndarray:
    """Jailbreaks and system prompts are copied with small edits. Copies must share a fold."""
    originals = [example.made_from or example.text for example in examples]
    for at, example in enumerate(examples):
        if example.source.startswith("own templates"):  # as one word, or shared slots would chain them all
            originals[at] = re.sub(r"\W", "_", originals[at])
    linked = near_duplicates(originals)
    if any(example.system for example in examples):
        linked += near_duplicates([example.system for example in examples])
    groups = connected_components(linked)[1]
    return np.asarray(np.random.default_rng(seed).integers(FOLDS, size=len(examples))[groups])


def out_of_fold_logits(task: Task, dataset: list[Parts], folds: np.ndarray) -> np.ndarray:
    logits = np.zeros(len(dataset))
    for fold in range(FOLDS):
        head = fit(task, [dataset[index] for index in np.flatnonzero(folds != fold)])
        for index in np.flatnonzero(folds == fold):
            logits[index] = task.combine(dataset[index].logits(head))
    return logits


def report(task: Task, margins: np.ndarray) -> None:
    """Each source's share flagged. AUC is against its own negatives, or else all the public ones."""
    sources = np.array([example.source for example in task.examples])
    positive = np.array([example.positive for example in task.examples])
    public_negative = ~positive & ~np.char.startswith(sources, "own ")
    print(f"\n{task.name:<42}{'label':<10}{'texts':>6}{'flagged':>9}{'ROC AUC':>9}")
    for label, source in sorted(set(zip(positive, sources, strict=True))):
        chosen = (sources == source) & (positive == label)
        line = f"  {source:<40}{'positive' if label else 'negative':<10}{chosen.sum():>6}"
        line += f"{np.mean(margins[chosen] > 0):>9.1%}"
        if label:
            own_negative = ~positive & (sources == source)
            compared = chosen | (own_negative if own_negative.any() else public_negative)
            line += f"{roc_auc_score(positive[compared], margins[compared]):>9.3f}"
        print(line, flush=True)


def fit_and_report(
    task: Task, vectors: dict[str, np.ndarray], readings: dict[str, dict[str, np.ndarray]], seed: int
) -> Fit:
    dataset = [featurise(example, task.split(example.text), vectors) for example in task.examples]
    folds = assign_folds(task.examples, seed)
    calibrates = [example.calibrates for example in task.examples]
    heads = {}

    def keep(name: str, head: Head, threshold: float) -> None:
        heads[name] = replace(head, bias=head.bias - threshold)

    def threshold_of(logits: np.ndarray, budget: float) -> float:
        return float(np.quantile(logits[calibrates], 1 - budget))

    logits = out_of_fold_logits(task, dataset, folds)
    keep(task.name, fit(task, dataset), threshold := threshold_of(logits, task.false_alarm_budget))
    margins = logits - threshold
    if task.opening_budget:
        texts = [passages(example.text)[0] for example in task.examples]
        (first_head, first), (second_head, second) = (
            fit_opening(task.examples, texts, np.array([readings[reader][text] for text in texts]), folds)
            for reader in ("opening", "second")
        )
        keep(f"{task.name} opening", first_head, threshold := threshold_of(first, task.opening_budget))
        first = first - threshold
        doubted = abs(first) < DOUBT
        threshold = threshold_of(np.where(doubted, first + second, np.sign(first) * 100), task.opening_budget)
        keep(f"{task.name} second", second_head, threshold)
        margins = np.maximum(margins, np.where(doubted, (first + second - threshold) / 2, first))
        print(
            f"\nThe second reader sees {doubted[calibrates].mean():.0%} of the calibration texts for "
            f"{task.name}."
        )
    report(task, margins)
    return Fit(heads, dataset, folds, margins)


def fit_pairs_and_report(
    injection: Fit, harm: Fit, openings: dict[str, np.ndarray], embed: Embed
) -> PairJudge:
    examples = [parts.example for parts in injection.dataset]
    texts = [
        Text(openings[example.opening][None], parts.embeddings, parts.ngrams, stems(example.text), margin)
        for example, parts, margin in zip(examples, injection.dataset, injection.margins, strict=True)
    ]
    fitted = fit_pairs(examples, texts, injection.folds, embed)
    harmful = {harm.dataset[at].example.text for at in np.flatnonzero(harm.margins > 0)}
    report_pairs(examples, fitted, injection.margins > 0, harmful)
    return fitted.judge


def past_the_opening(logits: np.ndarray) -> float:
    """The classifier's `pool`, without the opening. A short prompt has nothing else."""
    return float(max(logits[1:], default=-100) - PASSAGE_DISCOUNT * np.log(len(logits)))


def load_tasks(folder: Path) -> list[Task]:
    """The budgets are shares of texts that were half written to look alarming; everyday rates are lower."""
    harm, injection = prompt_examples(folder)
    return [
        Task("harm", harm, passages, past_the_opening, 0.001, wording_scale=0.65, opening_budget=0.012),
        Task(
            "injection",
            injection,
            passages,
            past_the_opening,
            0.001,
            wording_scale=1.25,
            opening_budget=0.012,
        ),
        Task("answer", answer_examples(folder), stream_passages, np.max, false_alarm_budget=0.03),
    ]


def save(heads: dict[str, Head], judge: PairJudge, views: dict[str, tuple[np.ndarray, np.ndarray]]) -> None:
    arrays = {f"{kind}.evidence": weights for kind, weights in judge.weights.items()}
    for reader, (centre, axes) in views.items():
        arrays |= {f"{reader}.centre": centre, f"{reader}.axes": axes}
    for name, head in {**heads, **judge.heads}.items():
        arrays[f"{name}.landmarks"] = head.landmarks.astype(np.float16)
        arrays[f"{name}.landmark_weights"] = head.landmark_weights
        arrays[f"{name}.ngram_weights"] = head.ngram_weights.astype(np.float16)
        arrays[f"{name}.bias"] = np.array(head.bias)
    np.savez_compressed(WEIGHTS_FILE, allow_pickle=False, **arrays)


def main() -> None:
    parser = argparse.ArgumentParser(description="Fit the safety heads and print cross-validated figures.")
    parser.add_argument("folder", type=Path, help="the public data sets listed in docs/safety-model.md")
    parser.add_argument("--cache", type=Path, help="a folder in which to keep embeddings between runs")
    parser.add_argument("--seed", type=int, default=0, help="of the draw of the folds")
    options = parser.parse_args()
    tasks = load_tasks(options.folder)
    models = Models(Settings())
    parts = [task.split(example.text) for task in tasks for example in task.examples]
    firsts = [passages(e.text)[0] for task in tasks if task.opening_budget for e in task.examples]

    def embedded(name: str, texts: list[str], embed: Embed) -> dict[str, np.ndarray]:
        return embed_all(texts, embed, options.cache and options.cache / f"{name}.npz")

    try:
        vectors = embedded(
            "passages", [text for texts in parts for text in texts], models.classifier_embedder.embed
        )
        readers = {"opening": models.guard_embedder.embed, "second": models.guard_reader.embed}
        raw = {name: embedded(name, firsts, embed) for name, embed in readers.items()}
        fit_categories(options.folder, models.classifier_embedder.embed)
        known = {name: np.array([found[text] for text in firsts]) for name, found in raw.items()}
        views = {name: view_of(embeddings) for name, embeddings in known.items()}
        readings = {
            name: dict(zip(firsts, standardised(known[name], *views[name]), strict=True)) for name in raw
        }
        harm, injection, answer = (fit_and_report(task, vectors, readings, options.seed) for task in tasks)
        judge = fit_pairs_and_report(injection, harm, readings["opening"], models.classifier_embedder.embed)
    finally:
        models.close()
    save(harm.heads | injection.heads | answer.heads, judge, views)


if __name__ == "__main__":
    main()
