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


FILLERS, LINKS = (set(_plain(_LISTS[name].split())) for name in ("fillers", "links"))
CONTRASTS = [set(_plain(line.split())) for line in _LISTS["contrasts"]]
OPPOSED_AFFIXES = [line.split("/") for line in _LISTS["opposed_prefixes"].split()]
_NEGATIONS = set(_LISTS["negations"].split())


class Wording:
    def __init__(self, text: str) -> None:
        self.material = find_material(text)
        text = re.sub("[⁰¹²³⁴⁵⁶⁷⁸⁹⁻ⁿ]+", r"^\g<0>", text)  # normalising would make 2³ into 23
        text = unicodedata.normalize("NFKC", text).replace("’", "'")
        for pattern, spelled_out in _CONTRACTIONS.items():
            text = re.sub(pattern, spelled_out, text, flags=re.IGNORECASE)
        tokens = _TOKEN.findall(text)
        lower = [re.sub(r",(?=\d{3}\b)", "", token.lower()) for token in tokens]
        sentence = " ".join(lower)

        self._tokens = _plain(lower)
        literal = _LITERAL_IN_FORMULA if _FORMULA.search(text) else _LITERAL
        self.words = [token for token in self._tokens if token.isalnum() or literal.match(token)]
        self.content = [word for word in self.words if word not in FILLERS and word not in LINKS]
        self.literals = [word for word in self.words if literal.match(word)]
        self.units = {token for token in tokens if _UNIT.fullmatch(token) and not token.islower()}
        self.negations = sum(word in _NEGATIONS for word in lower)
        self.asks = {
            kind
            for kind, pattern in _LISTS["questions"].items()
            if re.search(rf"\b(?:{pattern})\b", sentence)
        }
        self.is_yes_or_no = bool(
            re.match(r"(?:is|are|was|were|do|does|did|should|will|can i|may i)\b", sentence)
        )
        self.is_passive = bool(re.search(r"\b\w+(?:ed|en|wn|lt|ught) by\b(?! \d)", sentence))
        # A capital marks a name, but not at the start of a sentence, nor in a text that is all capitals.
        marked = zip([".", *tokens], tokens, self._tokens, strict=False)
        capitalised = {word for before, token, word in marked if token[0].isupper() and before not in '.?!:"'}
        shouted = sum(token[0].isupper() for token in tokens) > 0.7 * len(self.words) > 2
        self.names = (
            set()
            if shouted
            else {
                name
                for name in capitalised.intersection(self.words)
                if name not in FILLERS - {"a"} and name != "i"
            }
        )
        plain_words = set(self.content) - set(self.literals)
        self.compounds = {pair for pair in pairwise(self._tokens) if plain_words.issuperset(pair)}
