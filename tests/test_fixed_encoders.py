"""Our own forward passes give what the models' usual libraries give."""

import pytest
import torch
import transformers
from sentence_transformers import SentenceTransformer
from torch.nn.functional import normalize

from workbench.settings import Settings
from workbench.workers import fixed_encoders, models
from workbench.workers.hub import fetch_model

pytestmark = pytest.mark.slow

TEXTS = [
    "What is a KV cache?",
    "Pay 12345 dollars by 2024-05-06!!  Café 你好 😀",
    "  Two lines,\n\nand a [SEP] too",
    "A long text is cut where the library cuts it. " * 80,
]
PAIRS = [(first, second) for first in TEXTS[:2] for second in TEXTS]


def ours(service, source, inputs):
    settings = Settings(device="cpu", precision="float32", threads=1)
    return service(fetch_model(source, print), settings)._answer(inputs)


def theirs(auto_class, source, inputs, max_tokens):
    """The output for each input by itself, so with no padding."""
    folder = fetch_model(source, print)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = auto_class.from_pretrained(folder, dtype=torch.float32, output_hidden_states=True)
    with torch.inference_mode():
        return [
            model(**tokenizer([one], truncation=True, max_length=max_tokens, return_tensors="pt"))
            for one in inputs
        ]


def test_the_embedder_matches_sentence_transformers():
    source = models.CLASSIFIER_EMBEDDER
    expected = SentenceTransformer(str(fetch_model(source, print)), device="cpu").encode(TEXTS)
    assert ours(fixed_encoders.MeanEmbeddingService, source, TEXTS) == pytest.approx(expected, abs=1e-4)


def test_the_guards_embedder_matches_transformers():
    vectors = ours(fixed_encoders.MiddleLayersService, models.GUARD_EMBEDDER, TEXTS)
    outputs = theirs(transformers.AutoModel, models.GUARD_EMBEDDER, TEXTS, 256)
    for vector, output in zip(vectors, outputs, strict=True):
        expected = sum(normalize(output.hidden_states[at][0].mean(dim=0), dim=0) for at in (6, 8, 10))
        assert vector == pytest.approx(expected.numpy(), abs=1e-4)


def test_the_second_reader_matches_transformers():
    vectors = ours(fixed_encoders.DecoderStatesService, models.GUARD_READER, TEXTS)
    outputs = theirs(transformers.AutoModel, models.GUARD_READER, TEXTS, 128)
    for vector, output in zip(vectors, outputs, strict=True):
        first, *others = output.hidden_states[15][0]
        assert vector == pytest.approx(normalize(first * 1e-4 + sum(others), dim=0).numpy(), abs=1e-4)


def test_the_cross_encoders_match_transformers():
    classifier = transformers.AutoModelForSequenceClassification
    logits = [float(one.logits) for one in theirs(classifier, models.RERANKER, PAIRS, 512)]
    assert ours(fixed_encoders.RelevanceService, models.RERANKER, PAIRS) == pytest.approx(logits, abs=1e-3)

    chances = [float(one.logits.softmax(-1)[0, 1]) for one in theirs(classifier, models.VERIFIER, PAIRS, 512)]
    assert ours(fixed_encoders.EntailmentService, models.VERIFIER, PAIRS) == pytest.approx(chances, abs=1e-4)
