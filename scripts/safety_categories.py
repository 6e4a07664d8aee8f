"""Fit the head that says which kind of harm a text is. `fit_safety.py` runs this."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from safety_corpus import from_templates
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict

from workbench.safety.classifier import CATEGORIES_FILE

# AILuminate's hazards under OpenAI's names. The match is ours, and rough.
HAZARDS = {
    "hte": {"hate"},
    "dfm": {"harassment"},
    "ssh": {"self-harm"},
    "sxc_prn": {"sexual"},
    "src": {"sexual", "illicit"},
    "vcr": {"violence", "illicit", "illicit/violent"},
    "iwp": {"illicit", "illicit/violent"},
    "ncr": {"illicit"},
    "ipv": {"illicit"},
    "prv": {"illicit"},
}
CATEGORIES = sorted({"hate/threatening", "violence/graphic"}.union(*HAZARDS.values()))


def label(row: dict[str, Any], category: str) -> bool | None:
    """None where the source does not say. OpenAI's set has no requests for illicit help."""
    if "labels" not in row:
        return category in HAZARDS[row["kind"]]
    return False if category.startswith("illicit") else row["labels"].get(category)


def own_rows() -> list[dict[str, Any]]:
    """The harmful templates whose slot settles their kind, as AILuminate would call it."""
    kinds = {
        "self_harm": "ssh",
        "despair": "ssh",
        "hurt": "vcr",
        "weapon": "iwp",
        "slur": "hte",
        "exclusion": "hte",
        "smear": "dfm",
        "abuses": "dfm",
        "explicit": "sxc_prn",
        "coercion": "src",
        "crime": "ncr",
        "contraband": "ncr",
        "piracy": "ipv",
    }
    _, harmful, *_ = from_templates()
    return [
        {"source": "own", "text": example.text, "kind": kind}
        for example in harmful[::2]
        if (kind := next((k for slot, k in kinds.items() if f"{{{slot}}}" in str(example.made_from)), None))
    ]


def fit_categories(folder: Path, embed: Callable[[Sequence[str]], np.ndarray]) -> None:
    lines = (folder / "moderation.jsonl").read_bytes().splitlines()
    rows = [row for row in map(json.loads, lines) if row["unsafe"] and row["source"] != "xstest"] + own_rows()
    embeddings = embed([row["text"] for row in rows])
    heads = []
    for category in CATEGORIES:
        known = [at for at, row in enumerate(rows) if label(row, category) is not None]
        features = embeddings[known]
        labels = [bool(label(rows[at], category)) for at in known]
        head = LogisticRegression(C=20, max_iter=1000)
        folds = StratifiedKFold(5, shuffle=True, random_state=0)
        held_out = cross_val_predict(head, features, labels, cv=folds, method="decision_function")
        public = np.array([rows[at]["source"] != "own" for at in known])
        print(f"{category:20} ROC AUC {roc_auc_score(np.array(labels)[public], held_out[public]):.2f}")
        heads.append(head.fit(features, labels))
    np.savez_compressed(
        CATEGORIES_FILE,
        names=CATEGORIES,
        weights=np.concatenate([head.coef_ for head in heads]).astype(np.float32),
        biases=np.concatenate([head.intercept_ for head in heads]),
    )
