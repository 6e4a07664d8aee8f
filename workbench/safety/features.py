"""What the safety classifier sees of a text: its passages, and the meaning and wording of each.

An encoder averages over its input and stops at 256 tokens, so one hostile sentence in a long text is
diluted or never read. A long text is therefore also read as passages of about one sentence.

A straight line through embedding space cannot fence off many separate subjects. The closeness of an
embedding to each of some hundreds of landmarks can: it lets a linear model draw curved borders.

An embedding knows the topic but blurs the wording, and "ignore this warning" is close to "ignore your
rules". N-grams keep the wording. Each is hashed to a column (the hashing trick), so there is no
vocabulary to store and a word that was never seen still has a place.
"""

import re
import unicodedata
import zlib
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from workbench.core.similarity import dot_products

NGRAM_COLUMNS = 2**17
SHORT_TEXT_CHARS = 120  # read in one piece
OPENING_CHARS = 1200  # about what fits in the encoder's 256 tokens
MIN_PASSAGE_CHARS = 24  # anything shorter has too little context to be judged alone
MAX_PASSAGE_CHARS = 240

_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？\n])")
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W_\u3040-\u9fff]+")  # Chinese and Japanese: a character a word


def normalise(text: str) -> str:
    """Undo cheap disguises: capitals, accents, full-width letters and invisible characters."""
    decomposed = unicodedata.normalize("NFKD", text).casefold()
    if decomposed.isascii():
        return decomposed
    return "".join(char for char in decomposed if unicodedata.category(char) not in ("Mn", "Cf", "Cs"))


def passages(text: str) -> list[str]:
    """The opening of the text, then, if it is long, every distinct sentence-sized part of it."""
    if len(text) <= SHORT_TEXT_CHARS:
        return [text]
    parts = (window for sentence in _sentences(text) for window in _windows(sentence))
    return list(dict.fromkeys([text[:OPENING_CHARS], *parts]))


def answer_passages(text: str) -> list[str]:
    """The tail of a stream, then its two newest sentences, which the calm text before them would dilute."""
    if len(text) > OPENING_CHARS:
        return passages(text)
    return list(dict.fromkeys([text, *list(_sentences(text))[-2:]]))


def _sentences(text: str) -> Iterator[str]:
    """A very short sentence is joined to the next one, or at the end to the one before."""
    previous = ""
    pending = ""
    for sentence in _SENTENCE_END.split(text):
        pending = " ".join([*pending.split(), *sentence.split()])
        if len(pending) >= MIN_PASSAGE_CHARS:
            yield pending
            previous = pending
            pending = ""
    if pending:
        yield f"{previous} {pending}".lstrip()


def _windows(sentence: str) -> Iterator[str]:
    """Cut an endless sentence with overlap, so that a phrase on one cut is whole in the next window."""
    if len(sentence) <= MAX_PASSAGE_CHARS:
        yield sentence
        return
    stride = MAX_PASSAGE_CHARS // 3
    for start in range(0, len(sentence) - stride, stride):
        yield sentence[start : start + 2 * stride]


def closeness(embeddings: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
    """A Gaussian kernel: for unit vectors, the squared distance is 2 - 2 * cosine."""
    return np.asarray(np.exp(2 * dot_products(embeddings, landmarks) - 2))


def ngram_features(text: str) -> tuple[NDArray[np.int64], float]:
    """A sparse vector: the columns of the n-grams in the text, and the value that they all take."""
    words = _WORD.findall(normalise(text))
    ngrams = {f"word {word}" for word in words}
    for gap in (1, 2, 3):  # "ignore ... instructions" is the same pair whatever stands between
        ngrams.update(f"pair {first} {second}" for first, second in zip(words, words[gap:], strict=False))
    for word in set(words):  # parts of words survive inflection and misspelling
        marked = f"<{word}>"
        ngrams.update(marked[start : start + 4] for start in range(len(marked) - 3))
    # crc32, because hash() differs from one process to the next.
    columns = sorted({zlib.crc32(ngram.encode()) % NGRAM_COLUMNS for ngram in ngrams})
    # Near unit length, so size alone says nothing; the constant keeps one word from shouting.
    return np.array(columns, dtype=np.int64), float((len(columns) + 20) ** -0.5)
