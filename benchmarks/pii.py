"""Recall and precision of PII redaction, by kind: python benchmarks/pii.py DATA_FOLDER

The folder holds pii.jsonl, synthetic sentences from microsoft/presidio-research. A labelled value counts
as found only if the whole of it was replaced, under the right kind: half a card number is still a leak.
With presidio-analyzer installed, its pattern recognisers are measured on the same sentences.
"""

import argparse
import importlib.util
import json
import re
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from workbench.safety.pii import redact

KIND_OF_LABEL = {
    "EMAIL_ADDRESS": "EMAIL",
    "PHONE_NUMBER": "PHONE",
    "CREDIT_CARD": "CARD",
    "IBAN_CODE": "IBAN",
    "US_SSN": "SSN",
    "IP_ADDRESS": "IP",
}

Spans = set[tuple[str, int, int]]


def ours(text: str) -> Spans:
    """Where the placeholders lie in the original, found by lining up the text that was kept."""
    redaction = redact(text)
    pattern = re.escape(redaction.text)
    for kind in redaction.kinds:
        pattern = pattern.replace(re.escape(f"[{kind}]"), "(.+?)", 1)
    match = re.fullmatch(pattern, text)
    if match is None:
        raise ValueError("Redaction changed text outside its placeholders.")
    return {(kind, *match.span(group)) for group, kind in enumerate(redaction.kinds, start=1)}


def share(part: int, whole: int) -> str:
    return f"{part / whole:.1%}" if whole else "-"


def presidio() -> Callable[[str], Spans]:
    """With a blank spaCy pipeline, since none of these kinds comes from its NER model."""
    import spacy
    import tldextract
    from presidio_analyzer import AnalyzerEngine
    from presidio_analyzer.nlp_engine import SpacyNlpEngine

    tldextract.extract = tldextract.TLDExtract(
        suffix_list_urls=()
    )  # its own copy of the list, not a download
    language = SpacyNlpEngine()
    language.nlp = {"en": spacy.blank("en")}
    engine = AnalyzerEngine(nlp_engine=language)
    return lambda text: {
        (KIND_OF_LABEL[found.entity_type], found.start, found.end)
        for found in engine.analyze(text, "en", list(KIND_OF_LABEL), score_threshold=0.3)
    }


def report(rows: list[dict[str, Any]], find: Callable[[str], Spans]) -> None:
    started = time.perf_counter()
    results = [find(row["text"]) for row in rows]
    seconds = time.perf_counter() - started

    labelled: Counter[str] = Counter()
    replaced: Counter[str] = Counter()
    correct: Counter[str] = Counter()
    for row, found in zip(rows, results, strict=True):
        truth = {(KIND_OF_LABEL[label], *span) for label, *span in row["spans"] if label in KIND_OF_LABEL}
        for counter, spans in ((labelled, truth), (replaced, found), (correct, truth & found)):
            counter.update(name for kind, *_ in spans for name in (kind, "all"))

    print(f"{'kind':<8}{'labelled':>9}{'replaced':>9}{'recall':>9}{'precision':>11}")
    for kind in sorted(labelled | replaced):
        recall = share(correct[kind], labelled[kind])
        precision = share(correct[kind], replaced[kind])
        print(f"{kind:<8}{labelled[kind]:>9}{replaced[kind]:>9}{recall:>9}{precision:>11}")
    print(f"{1000 * seconds / len(rows):.3f} ms a text, over {len(rows)} texts")


def main() -> None:
    parser = argparse.ArgumentParser(description="Recall and precision of PII redaction, by kind.")
    parser.add_argument("folder", type=Path, help="the folder that holds pii.jsonl")
    rows = list(map(json.loads, (parser.parse_args().folder / "pii.jsonl").read_bytes().splitlines()))
    report(rows, ours)
    if importlib.util.find_spec("presidio_analyzer"):
        print("\nPresidio")
        report(rows, presidio())


if __name__ == "__main__":
    main()
