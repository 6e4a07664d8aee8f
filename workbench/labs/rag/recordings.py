"""What `workbench record` runs for this lab."""

from workbench.bench import Workbench
from workbench.experiments.traffic import ask_afresh
from workbench.labs.rag.corpus import SAMPLES, Corpus
from workbench.labs.rag.indexes import race_indexes
from workbench.labs.rag.knobs import RagKnobs
from workbench.labs.rag.scoring import score_settings, shipped_questions

_QUESTION = next(iter(SAMPLES.values()))
_KNOBS = RagKnobs()


def search(bench: Workbench) -> object:
    corpus = Corpus(bench, "recorder", _KNOBS)
    return corpus.find(corpus.prepare(), _QUESTION)


def answers(bench: Workbench) -> object:
    knobs = Corpus(bench, "recorder", _KNOBS).knobs
    return [ask_afresh(bench, _QUESTION, knobs.replace(rag=on)) for on in (False, True)]


def marks(bench: Workbench) -> object:
    corpus = Corpus(bench, "recorder", _KNOBS)
    return score_settings(corpus, corpus.prepare(), shipped_questions(), _KNOBS)


def indexes(bench: Workbench) -> object:
    return race_indexes(Corpus(bench, "recorder", _KNOBS).prepare().vectors, _KNOBS)
