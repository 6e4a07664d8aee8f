"""Tell a prompt's material, the text that it asks for work on, from its instruction.

"Put this in the passive: The doctor bought a sofa" has another answer once the doctor is a physician, though
an encoder and an entailment model both find that it means the same. So the instruction may be reworded, but
the material may not. It is found by how the prompt is built, from the surest sign to the least sure:

1. Quotation marks, backticks, a fence or tags enclose it.
2. A colon, a dash, a line break or a full stop parts it from an instruction, which may come first or last.
3. Nothing marks it, and phrasing.py says which words it may be.

Taking too much for material costs a generation, and taking too little serves a wrong answer. So where it is
unclear which part is the instruction, both parts are material.
"""

import re
from dataclasses import dataclass, field

from workbench.cache import phrasing
from workbench.core.words import terms

# No quotation can hold its own opening mark, so an unclosed one is not searched again and again.
_QUOTATION = re.compile(
    r"```((?:[^`]|`(?!``))*+)(?:```|$)"
    r'|`([^`]+)`|"([^"]+)"|“([^“”]+)”|„([^„“”]+)[“”]|«([^«»]+)»|\[([^\[\]]+)\]|(\{[^{}]+\})'
    r"|(?<!\w)['‘]((?:[^'‘’]|(?<=\w)['’](?=\w))++)['’]"
    r"|(<\w[^<>]*+>[^<>]*+</\w+>)"
)
_COLON = r"(?<!\d):(?!//)|:(?![\d/])"  # not the one in 7:30 or in a URL
_BREAK = re.compile(rf"{_COLON}|\n|; | (?:--?|–|[-=]>|→|\|) |—|(?<=[.?!])(?<!\b[A-Z]\.) ")
_TOKEN = re.compile(r"\w+|\S")
_SMALL_WORDS = set(terms("a an the my some"))


@dataclass
class Material:
    text: str  # the whole prompt
    marked: list[str] = field(default_factory=list)  # where it starts and ends is known
    exact: list[str] = field(default_factory=list)  # it is somewhere within these words
    slots: list[str] = field(default_factory=list)  # it may be these words, if there is any

    def is_kept_by(self, other: "Material") -> bool:
        """Whether the other prompt has this one's material. Ask both ways, since that one may have more."""
        if self.marked and other.marked:
            marked_kept = self.marked == other.marked
        else:
            marked_kept = _holds(other.text, self.marked)
        return marked_kept and _holds(other.text, self.exact) and self._slots_are_kept_by(other)

    def _slots_are_kept_by(self, other: "Material") -> bool:
        if not other.slots:
            # The other has been rebuilt, as "Austria's capital" is. Its words may bend, but not be replaced.
            return set(terms(" ".join(self.slots))) - _SMALL_WORDS <= set(terms(other.text))
        if _is_in_one_case(self.text) != _is_in_one_case(other.text) and self.text[:2] != other.text[:2]:
            # A habit of typing, since the instruction shows it too.
            return _holds(other.text.lower(), [slot.lower() for slot in self.slots])
        return _holds(other.text, self.slots)


def find_material(prompt: str) -> Material:
    text = prompt.strip()
    # Where there is more than one part, a "please" at the start may be a part of the material.
    found = Material(text if _BREAK.search(text) else phrasing.without_please(text))
    # Quotations are blanked out, at their own length, so that a colon within one parts nothing.
    masked = _QUOTATION.sub(lambda quotation: phrasing.QUOTED * len(quotation[0]), found.text)
    parts = _without_greetings(masked, _parts(masked))
    if len(parts) < 2 or not _take_from_parts(found, masked, parts):
        found.marked = _quotations(found.text)
        for part in parts:
            _take_unmarked(found, masked[part])
    return found


def _parts(masked: str) -> list[slice]:
    """The stretches between breaks."""
    breaks = list(_BREAK.finditer(masked))
    starts = [0, *(found.end() for found in breaks)]
    ends = [*(found.start() for found in breaks), len(masked)]
    return [slice(start, end) for start, end in zip(starts, ends, strict=True) if masked[start:end].strip()]


def _without_greetings(masked: str, parts: list[slice]) -> list[slice]:
    """A greeting is kept if there is nothing else to work on, as in "Translate: hello"."""
    others = [part for part in parts if not phrasing.is_greeting(masked[part])]
    if len(others) != 1:
        return others
    only = masked[others[0]]
    introduces = others[0] != parts[-1] and not only.endswith((".", "?", "!"))
    return parts if introduces or phrasing.points_elsewhere(only) else others


def _take_from_parts(found: Material, masked: str, parts: list[slice]) -> bool:
    """If the first or the last part is an instruction, take the rest as its material and return True."""
    first = masked[parts[0]]
    last = masked[parts[-1]]
    parting = next(_BREAK.finditer(masked, parts[0].stop))
    after_first = found.text[parting.end() :]
    before_last = found.text[: parts[-2].stop]

    ends_a_sentence = parting[0] == " "
    first_points = phrasing.points_elsewhere(first)
    first_instructs = parting[0] == ":" or first_points or _may_command(first)
    last_points = phrasing.points_elsewhere(last)
    last_instructs = last_points or _may_command(last)

    if first_instructs:
        found.marked = [*_quotations(found.text[: parts[0].stop]), _unwrapped(after_first)]
        is_sure = parting[0] == ":" or phrasing.read(first).kind == "command"
        if last_points and not re.search(r"(?i)\b(?:this|these|following|below)\b", first):
            found.exact += _unquoted(phrasing.bare(first))  # Shut the door. Make that polite.
        elif not first_points and (ends_a_sentence or not is_sure):
            _take_unmarked(found, first)  # Make a slug for big sale. Use dashes.
        elif not first_points:
            found.slots += phrasing.second_object(first)
    elif last_instructs:
        found.marked = [_unwrapped(before_last), *_quotations(found.text[parts[-1]])]
        if not last_points:
            _take_unmarked(found, last)  # I run a shop. Make a slug for big sale.
    elif any(phrasing.points_elsewhere(masked[part]) for part in parts):
        found.marked = [found.text]  # the instruction is in the middle, with material on either side
    elif not ends_a_sentence and all(phrasing.read(masked[part]).kind == "other" for part in parts):
        found.marked = [found.text]  # lines with no request among them are nothing but material
    return bool(found.marked)


def _may_command(sentence: str) -> bool:
    read = phrasing.read(sentence)
    return read.kind == "command" or bool(read.exact)


def _take_unmarked(found: Material, sentence: str) -> None:
    read = phrasing.read(sentence)
    if phrasing.QUOTED not in sentence:
        found.exact += read.exact
        found.slots += read.slots
    elif read.exact or read.slots:
        found.slots += phrasing.second_object(sentence)


def _quotations(text: str) -> list[str]:
    return [_within(quotation) for quotation in _QUOTATION.finditer(text)]


def _within(quotation: re.Match[str]) -> str:
    return next(group for group in quotation.groups() if group is not None)


def _unwrapped(text: str) -> str:
    """Material is the same whether it is in quotation marks or after a colon, or both."""
    text = text.lstrip(" ").strip("\r\n").rstrip()
    quotation = _QUOTATION.fullmatch(text)
    return _within(quotation) if quotation and text[0] not in "[" else text


def _unquoted(masked: str) -> list[str]:
    return [piece for piece in masked.split(phrasing.QUOTED) if piece]


def _holds(text: str, pieces: list[str]) -> bool:
    """Whether the text has each piece, word for word and in order. It is read only once."""
    spaced = _spaced(text)
    at = 0
    for piece in filter(str.strip, pieces):
        wanted = _spaced(piece)
        at = spaced.find(wanted, at)
        if at < 0:
            return False
        at += len(wanted) - 1
    return True


def _spaced(text: str) -> str:
    """With one space around each word and mark, so that "cat" is not found in "cats"."""
    tokens = _TOKEN.findall(text.replace("’", "'"))
    return f" {' '.join(tokens)} "


def _is_in_one_case(text: str) -> bool:
    return text.islower() or text.isupper()
