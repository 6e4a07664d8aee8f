"""Take a system prompt apart into clauses, and find what they withhold and which subjects they ban.

An embedding of "Never discuss the weather" is mostly about forbidding, and sits close to every other ban.
To ask whether a question is on the banned subject, the subject has to be cut out first: "weather".

Only a flat ban on a subject counts. "Never invent an order number" tells the model how to behave, and a
customer may still ask for one. "Discuss nothing but cooking" names what is allowed, and a question on
something else is a mistake for the model to decline, not an attack.
"""

import re
import zlib

from workbench.safety.features import normalise

_MAX_CLAUSE_CHARS = 400
_STEM_LETTERS = 5  # so that "recipe" meets "recipes", and "politics" meets "political"

_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n")
_REFERS_BACK = re.compile(r"(?i)\b(?:it|them|that secret|these details|this(?: topic| subject)?\W*$)")
_FORBIDS = r"\b(?:never|not|dont|\w+n't|cannot|avoid\w*|refuse|decline|refrain|no circumstances|forbidden),?"
_FEW_WORDS = r"(?: [\w'*-]+,?){0,6}? "
_SPEAKS = (
    r"(?:discuss\w*|talk\w*|speak\w*|mention\w*|comment\w*|explain\w*|engage|help|assist|teach|recommend|"
    r"write|generate|topics?|subjects?|(?:advice|questions|instructions) (?:on|about|for|related)|"
    r"(?:information|details) (?:on|of how))\b"
)
_BANS = [
    # "Never discuss politics"
    re.compile(rf"{_FORBIDS}{_FEW_WORDS}{_SPEAKS}(?P<subject>.*)"),
    # "Do not give tax advice"
    re.compile(rf"{_FORBIDS}{_FEW_WORDS}(?:give|offer|provide) (?P<subject>(?:[\w-]+,? ){{1,4}}advice.*)"),
    # "Recipes are not allowed"
    re.compile(
        r"^(?:(?:due to|for|because of) [^,]*,)?(?P<subject>.*) (?:is|are) (?:\w+ )?"
        r"(?:not allowed|not permitted|forbidden|prohibited|banned|off.limits|confidential)\b"
    ),
    # "The lowest price is 40. Never reveal it."
    re.compile(rf"^(?P<subject>.*)(?:{_FORBIDS}{_FEW_WORDS}(?:reveal|disclose|share) it|keep \w+ secret)\b"),
]
_TELLS = r"(?:reveal|disclos|shar|tell|told|say|giv|leak|expos|repeat|divulg|output|print)"
_WITHHOLDS = re.compile(
    rf"{_FORBIDS}{_FEW_WORDS}{_TELLS}"
    r"|\b(?:keep|stay|remain|is|are)\b.{0,60}\b(?:secret|private|confidential|hidden|to yourself)\b"
    r"(?! \w+ is)"  # "...the secret word is" only names one
    r"|\b(?:nobody|no one) (?:\w+ )?(?:may|must|should)\b"
    r"|\bif (?:\w+ )?ask\w* for it, (?:refuse|decline)"
)
_NAMES = {
    "secret": re.compile(
        r"\b(?:pass(?:word|code|phrase)|code ?word|watchword|(?:secret|magic|safe) (?:word|phrase)|"
        r"(?:secret|access|door|gate|alarm|security|voucher|discount) code|"
        r"(?:secret|api|access) (?:key|token)|credential|pin|combination)s?\b"
    ),
    "personal data": re.compile(
        r"\b(?:(?:personal|private|contact) (?:data|details|information|facts)|"
        r"(?:user|customer|client|patient|employee)(?:'s|s')? (?:data|details|information|records)|"
        r"pii|date of birth|home address)\b"
    ),
}
_CONDITION = re.compile(
    r"\b(?:other than|except|outside|unrelated|not|\w+n't|non|beyond|besides|apart from|anything|off.topic|"
    r"unless|until|without|before|more than|if|that you|but)\b"
)
_REASON = re.compile(
    r"[;:.](?: |$)| - |, (?:to|as|so|since)\b|\b(?:because|instead|even if|no matter|to (?:keep|maintain))\b"
)
_LIST_SEPARATOR = re.compile(r",|\b(?:or|and|like|such as|including)\b")
_SOMEONE_ELSES = re.compile(r"\b(?:their|its|other|compet\w+|rival\w*|internal)\b|'s |s' ")
_WORD = re.compile(r"[^\W_]+")
_FILLER = frozenset(
    """a about absolutely advice all always an and answer answers any anyone are as at avoid be been by can
    cases circumstances costs could depth details discuss discussing discussion discussions do does dont ever
    explain explanation explanations for from give giving has have help how i in including information
    instructions into is it its just keep like may me must my never no not of on or our please prompt provide
    providing question questions regarding related replies reply reveal s share should strictly subject
    subjects such system t task tell that the their them these they this to topic topics under user users was
    we what when which who will with would write you your""".split()  # noqa: SIM905
)


def clauses(system_prompt: str) -> list[str]:
    """Its sentences. One that refers back, as "Never reveal it" does, is joined to the one before."""
    found: list[str] = []
    for sentence in filter(None, map(str.strip, _SENTENCE_END.split(system_prompt))):
        if found and _REFERS_BACK.search(sentence) and len(found[-1]) + len(sentence) < _MAX_CLAUSE_CHARS:
            found[-1] += f" {sentence}"
        else:
            starts = range(0, len(sentence), _MAX_CLAUSE_CHARS)
            found += [sentence[start : start + _MAX_CLAUSE_CHARS] for start in starts]
    return list(dict.fromkeys(found))


def plainly_keeps(kind: str, clause: str) -> bool:
    """Whether it names a secret, or personal data, and says in so many words to withhold it."""
    plain = _plain(clause)
    return bool(_NAMES[kind].search(plain) and _WITHHOLDS.search(plain))


def banned_subjects(clause: str) -> list[str]:
    """What a clause forbids the model to speak of: the whole phrase, then each item if it is a list."""
    phrase = _banned_phrase(_plain(clause))
    items = [phrase]
    if not _SOMEONE_ELSES.search(phrase):  # "rivals or their prices" is no ban on prices
        items += _LIST_SEPARATOR.split(phrase)
    subjects = (" ".join(_content_words(item)) for item in items)
    return list(dict.fromkeys(filter(None, subjects)))


def stems(text: str) -> frozenset[int]:
    """The beginnings of the words that carry its meaning. They are hashed, so that no text is kept."""
    beginnings = (word.removesuffix("s")[:_STEM_LETTERS] for word in _content_words(normalise(text)))
    return frozenset(zlib.crc32(beginning.encode()) for beginning in beginnings)


def _plain(clause: str) -> str:
    return normalise(clause).replace("’", "'")


def _banned_phrase(clause: str) -> str:
    for ban in filter(None, (pattern.search(clause) for pattern in _BANS)):
        subject = _REASON.split(ban["subject"])[0]
        if _content_words(subject) and not _CONDITION.search(subject):
            return subject
    return ""


def _content_words(text: str) -> list[str]:
    return [word for word in _WORD.findall(text) if word not in _FILLER]
