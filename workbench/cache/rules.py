"""Cheap reasons why two prompts that look alike cannot share an answer.

An encoder is blind in ways that are known in advance: to numbers, to "not", to "when" against "where",
to who does what to whom, and to the very words of a text to be worked on. Each rule looks for one of these.
A rule can only object, and a false objection merely costs a generation, so they lean towards objecting.
"""

import math
from collections import Counter, defaultdict, deque
from collections.abc import Callable
from itertools import accumulate, pairwise

from workbench.cache.wording import CONTRASTS, FILLERS, LINKS, OPPOSED_AFFIXES, Wording

_SYMMETRIC = {"and", "or", "vs", "versus"}


def objection(prompt: str, candidate: str) -> str | None:
    """The reason of the first rule that objects, either way round."""
    a = Wording(prompt)
    b = Wording(candidate)
    for reason, objects in RULES.items():
        if objects(a, b) or objects(b, a):
            return reason
    return None


def _other_material(a: Wording, b: Wording) -> bool:
    """To count, encode, correct or translate a text, a synonym will not do."""
    return not a.material.is_kept_by(b.material)


def _other_literals(is_of_kind: Callable[[str], bool]) -> Callable[[Wording, Wording], bool]:
    def differ(a: Wording, b: Wording) -> bool:
        return Counter(filter(is_of_kind, a.literals)) != Counter(filter(is_of_kind, b.literals))

    return differ


def _is_number(literal: str) -> bool:
    return literal[-1].isdigit()


def _is_symbol(literal: str) -> bool:
    return not _is_number(literal) and not literal.isalpha()


def _reordered_literals(a: Wording, b: Wording) -> bool:
    return a.literals != b.literals


def _unit_in_other_case(a: Wording, b: Wording) -> bool:
    """A megabit, Mb, is not a megabyte, MB."""
    only_in_a = {unit.lower() for unit in a.units - b.units}
    return any(unit.lower() in only_in_a for unit in b.units)


def _other_negation(a: Wording, b: Wording) -> bool:
    return a.negations != b.negations


def _other_question(a: Wording, b: Wording) -> bool:
    """ "What" and a bare request can stand for any question, so only a definite one counts."""
    if not a.asks or a.asks == b.asks:
        return False
    says_nothing_more = set(b.content) <= set(a.content)
    return bool(b.asks or b.is_yes_or_no or says_nothing_more)


def _other_names(a: Wording, b: Wording) -> bool:
    return not a.names <= set(b.words)


def _opposites(a: Wording, b: Wording) -> bool:
    only_a = set(a.words) - set(b.words)
    only_b = set(b.words) - set(a.words)
    if any(only_a & group and only_b & group for group in CONTRASTS):
        return True

    # One stem under opposed prefixes, as in "enable" and "disable".
    for word in only_a:
        for prefix, opposite in OPPOSED_AFFIXES:
            if word.startswith(prefix):
                stem = word.removeprefix(prefix)
                if len(stem) > 2 and opposite + stem in only_b:
                    return True
    return False


def _swapped(a: Wording, b: Wording) -> bool:
    """Moving a phrase keeps the meaning, but two words that trade places around a third do not.

    "From Oslo to Rome" may become "to Rome from Oslo", which is two blocks changing order. In "from Rome
    to Oslo", three words have come to stand in reverse order, and no move of one block can do that.
    """
    first = [word for word in a.words if word not in FILLERS]
    second = [word for word in b.words if word not in FILLERS]
    places = _align(first, second)
    words = [first[at] for at in places]
    went_to = list(places.values())
    can_trade = [word not in LINKS or word in ("from", "to") for word in words]

    # A word is the middle of three in reverse order if one before it went further, and one after it less far.
    leftwards = [place if can else math.inf for place, can in zip(went_to, can_trade, strict=True)]
    rightwards = [place if can else -math.inf for place, can in zip(went_to, can_trade, strict=True)]
    furthest_so_far = accumulate(rightwards, max)
    nearest_to_come = reversed(list(accumulate(reversed(leftwards), min)))
    for word, place, furthest, nearest in zip(words, went_to, furthest_so_far, nearest_to_come, strict=True):
        if word not in _SYMMETRIC and nearest < place < furthest:
            return True

    return any(  # milk chocolate, chocolate milk
        right_place < left_place and (left, right) in a.compounds and (right, left) in b.compounds
        for (left, left_place), (right, right_place) in pairwise(zip(words, went_to, strict=True))
    )


def _align(first: list[str], second: list[str]) -> dict[int, int]:
    """Where each shared word went. A repeated word is matched in order of appearance."""
    unmatched: defaultdict[str, deque[int]] = defaultdict(deque)
    for there, word in enumerate(second):
        unmatched[word].append(there)
    return {at: unmatched[word].popleft() for at, word in enumerate(first) if unmatched[word]}


def _other_voice(a: Wording, b: Wording) -> bool:
    """ "A eats B" is not "A is eaten by B"."""
    shared = set(a.content) & set(b.content)
    order_in_a = [word for word in a.content if word in shared]
    order_in_b = [word for word in b.content if word in shared]
    return a.is_passive and not b.is_passive and order_in_a == order_in_b


# Each reason says what the rule saw, and not that the meanings differ, which no rule can know. The first
# that applies is given, so literals are said to be in another order only when they are the same ones.
RULES: dict[str, Callable[[Wording, Wording], bool]] = {
    "their signs or symbols differ": _other_literals(_is_symbol),
    "their numbers differ": _other_literals(_is_number),
    "they differ in letters that English does not have": _other_literals(str.isalpha),
    "their numbers, symbols or non-English letters come in another order": _reordered_literals,
    "the symbols for a unit differ in case": _unit_in_other_case,
    "one seems to be negated more often than the other": _other_negation,
    "their wording may mark another kind of question": _other_question,
    "they differ in a word that may be an opposite, or another unit or time": _opposites,
    "one has a capitalised word that the other lacks, as when names differ": _other_names,
    "their word order or voice suggests swapped roles": lambda a, b: _swapped(a, b) or _other_voice(a, b),
    "one may hold material to work on, and the other lacks those very words": _other_material,
}
