"""The parts of an English prompt that the cache's rules compare. Word lists are in data/cache/words.toml."""

import re
import tomllib
import unicodedata
from itertools import pairwise

from workbench.cache.material import find_material
from workbench.core.resources import DATA
from workbench.core.words import stems

_LISTS = tomllib.loads((DATA / "cache" / "words.toml").read_text("utf-8"))
_SAME = {word: line.split()[0] for line in _LISTS["same"] for word in line.split()}
_TOKEN = re.compile(
    r"\d{1,3}(?:,\d{3})+(?:\.\d+)?|(?:\d*\.)?\d+(?:[.,:/-]\d+){2,}|(?<![\w.])\.\d+|\d+(?:[.,:]\d+)*"
    r"|[A-Za-z]+|\S"
)
_LITERAL = re.compile(r"""[^a-z.,;:?!'"“”‘’()`]""")
# In a formula, brackets, primes and "!" are not punctuation.
_FORMULA = re.compile(r"""[+*/^×÷=<>|&]|\d ?- ?[\d(]|\w'*\(|\d[!'"]""")
_LITERAL_IN_FORMULA = re.compile(r"[^a-z.,;:?“”‘`]")
_UNIT = re.compile(r"[kKmMGT](?:[bB](?:ps|it)?|Wh?|V|A|J|Hz|Pa)")  # a megawatt is not a milliwatt
_CONTRACTIONS = {
    r"\b(?:can'?t|cannot)\b": "can not",
    r"\bwon'?t\b": "will not",
    r"\b(do|does|did|is|are|was|were|has|have|had|should|would|could|must)n'?t\b": r"\1 not",
    r"\b(what|who|where|when|how|it|that|there)'?s\b": r"\1 is",
    r"'s\b": " its",
    r"'(?:d|ll|re|ve|m)\b": "",
    r"(?<=\d)(?:st|nd|rd|th)\b": "",
    r"(?<=[a-z]{2})-(?=[a-z0-9])|(?<=\d)-(?=[a-z]{2})|(?<=\b[a-z])-(?=[a-z]{2})": " ",
}


def _plain(words: list[str]) -> list[str]:
    return stems([_SAME.get(word, word) for word in words])


FILLERS = set(_plain(_LISTS["fillers"].split()))
LINKS = set(_plain(_LISTS["links"].split()))
CONTRASTS = [set(_plain(line.split())) for line in _LISTS["contrasts"]]
OPPOSED_AFFIXES = [line.split("/") for line in _LISTS["opposed_prefixes"].split()]
_NEGATIONS = set(_LISTS["negations"].split())


class Wording:
    def __init__(self, text: str) -> None:
        self.material = find_material(text)

        # Cut it into tokens, in one spelling.
        text = re.sub("[⁰¹²³⁴⁵⁶⁷⁸⁹⁻ⁿ]+", r"^\g<0>", text)  # normalising would make 2³ into 23
        text = unicodedata.normalize("NFKC", text).replace("’", "'")
        for pattern, spelled_out in _CONTRACTIONS.items():
            text = re.sub(pattern, spelled_out, text, flags=re.IGNORECASE)
        tokens = _TOKEN.findall(text)
        lower = [re.sub(r",(?=\d{3}\b)", "", token.lower()) for token in tokens]
        sentence = " ".join(lower)

        # Its words, by kind. A literal is a number, a symbol or a letter that English lacks.
        self._tokens = _plain(lower)
        literal = _LITERAL_IN_FORMULA if _FORMULA.search(text) else _LITERAL
        self.words = [token for token in self._tokens if token.isalnum() or literal.match(token)]
        self.content = [word for word in self.words if word not in FILLERS and word not in LINKS]
        self.literals = [word for word in self.words if literal.match(word)]
        self.units = {token for token in tokens if _UNIT.fullmatch(token) and not token.islower()}
        self.negations = sum(word in _NEGATIONS for word in lower)

        # The form of its sentence.
        self.asks = {
            kind
            for kind, pattern in _LISTS["questions"].items()
            if re.search(rf"\b(?:{pattern})\b", sentence)
        }
        self.is_yes_or_no = bool(
            re.match(r"(?:is|are|was|were|do|does|did|should|will|can i|may i)\b", sentence)
        )
        self.is_passive = bool(re.search(r"\b\w+(?:ed|en|wn|lt|ught) by\b(?! \d)", sentence))

        self.names = self._names(tokens)
        plain_words = set(self.content) - set(self.literals)
        self.compounds = {pair for pair in pairwise(self._tokens) if plain_words.issuperset(pair)}

    def _names(self, as_written: list[str]) -> set[str]:
        """A capital marks a name, but not at the start of a sentence, nor in a text that is all capitals."""
        capitals = sum(token[0].isupper() for token in as_written)
        if capitals > 0.7 * len(self.words) > 2:
            return set()
        marked = zip([".", *as_written], as_written, self._tokens, strict=False)
        capitalised = {word for before, token, word in marked if token[0].isupper() and before not in '.?!:"'}
        never_names = (FILLERS - {"a"}) | {"i"}
        return capitalised.intersection(self.words) - never_names
