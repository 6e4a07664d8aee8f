"""Which words of one sentence may be material, when no punctuation marks it out.

"Make a URL slug for big summer sale" mentions its last three words, while "Give me tips for buying a car"
only uses its own. There is no end to the tasks that can be set on a text, so they cannot be listed. But
there are few ways to ask about the world, and they can. So a sentence is taken to hold material unless it is
built in one of those ways, and a gap in a list costs a miss and not a wrong answer:

    a command with any verb           all that follows the verb    Pluralise [the child has a toy]
    "what is", "give me", "list"      the slots of its frame       What is the passive of [she ate it]
    a statement or other question     nothing                      Why was my card declined?

Even the last kind has material if it names a side of language, as in "What rhymes with shop?", or if a whole
clause stands where a noun should. The word lists are in data/cache/phrasing.toml.
"""

import re
import tomllib
from typing import Literal, NamedTuple

from workbench.core.resources import DATA

Kind = Literal["command", "question", "other"]

QUOTED = "\ufffc"  # stands in for a quotation, which is compared elsewhere

_LISTS = tomllib.loads((DATA / "cache" / "phrasing.toml").read_text("utf-8"))


def _any(*names: str) -> str:
    """A pattern for one whole word or phrase from these lists."""
    entries = [entry.replace("_", " ") for name in names for entry in _LISTS[name].split()]
    return rf"(?<![\w'-])(?:{'|'.join(entries)})(?![\w'-])"


def _pattern(text: str) -> re.Pattern[str]:
    return re.compile(text, re.IGNORECASE)


_GREETING = _pattern(_any("greetings"))
_COURTESIES = _pattern(rf"(?:{_any('courtesies')}[, ]+)*")
_PLEASE = _pattern("(?:(?:can|could|would) you )?(?:please )?")
_LAST_COURTESY = _pattern(r",? (?:please|thanks|thank you|(?:to|for) me)$")
_TELL_ME = _pattern(r"(?:(?:tell|show) me|explain) (?=(?:why|when|where|who|how)\b)")
_POINTER = _pattern(_any("pointers"))
_LANGUAGE_TERM = _pattern(_any("language_terms"))
_TOPIC = _pattern(rf"{_any('topics')}|\b(?:\w{{3,}}est|best|worst|most|least)\b")
_SUBJECT = _pattern(_any("subjects"))
_SERVICE = _pattern(_any("services"))
_ABOUT_AN_EVENT = _pattern(r"why|when|where|how (?:long|much|soon|often)|(?:is|was|will|did|has|can) it\b")
_PERSONAL = _pattern(r"\b(?:i|my|we|our)\b")
_GIVEN_TEXT = _pattern(_any("given_texts", "language_terms"))
_ORDER_OPENING = _pattern(rf"(?:{_any('order_openings')} )*")
_CONDUCT = _pattern(_any("conduct"))

_QUESTION = _pattern(_any("question_words", "auxiliaries"))
_QUESTION_OPENING = _pattern(
    rf"(?:{_any('question_words')} )?(?:{_any('auxiliaries')} |to )?(?:(?:i|you|we|one) )?"
)
_ASKING = _pattern(
    rf"(?:{_any('asking_verbs')}(?: me| us)? (?:what(?:'?s| is| are) )?"
    r"|wh(?:at|ich)(?:'?s| is| are| would be| about) |i(?: need| want| would like|'d like) (?!to ))"
)
_STATEMENT = _pattern(
    _any("determiners", "pronouns", "prepositions", "conjunctions")
    + rf"|\w{{4,}}ing (?:{_any('determiners', 'prepositions')})"
    + rf"|\S+ (?:{_any('auxiliaries')}|\w{{2,}}ed {_any('determiners', 'prepositions')})"
)
# A long sentence that opens with a name. A short one could be a verb and its material: "Negate Tom is here".
_ABOUT_A_NAME = re.compile(
    rf"(?=(?:\S+ ){{9}})(?:[A-Z0-9][^\s,]* ?)++(?:[,(]|'s |and |(?:\w+ly )?(?:{_any('auxiliaries')}|\w+ed ))"
)
_FRONTED_PHRASE = _pattern(rf"({_any('prepositions')} )([^,]+), (.+)")
_SECOND_CLAUSE = _pattern(r", (?:then |now |and )?(\S+ (?:this|that|it)\b.*)")
# A first word is known to be a verb if it is listed, or if an object follows it.
_VERB = _pattern(
    rf"{_any('light_verbs', 'asking_verbs')}(?: (?:me|us)\b)?"
    rf"|\S+(?: out| up)?(?= (?:{_any('determiners', 'pointers')}|{QUOTED}))"
)
_POINTING_OBJECT = _pattern(r" ?(?:this|that|these|the following) ")
_POINTING_QUESTION = _pattern(
    r"(?:is|are|does|do) (?:this|these)\b|.*?\b(?:the following|(?:this|that) (?:text|line|title|message))\b"
)
_COMMAND_ON_POINTER = _pattern(rf"{_any('light_verbs')} (?:this|that|it)\b(?! (?:happen|work|stop|go)\b)")
_WHAT_FOLLOWS_IS_MEANT = _pattern(
    rf"^(?:this|these) (?:{_any('determiners', 'pronouns')}|in |as )|\bthe following \S"
)
_ON_A_TOPIC = _pattern(  # a talk about the sea, an email to decline an offer
    rf" ?an? (?:\w+ ){{0,2}}(?:\w+ (?:about|on) |{_any('genres')} (?:to|for|that|which|\w+ing) )"
)
_EXPLAINING = _pattern("explain|describe|tell|teach|understand|calculate|compute|work out|solve")
_A_THING = _pattern(r"^an? |\b(?:i|my|we|our)\b")
_PRODUCT = _pattern(r"(?:an?|the) (?:\S+ ){1,3}?(?:of|for|from) ")
_COUNT = _pattern(r"(?:\d+|two|three|four|five|six|seven|eight|nine|ten) ")  # numbers have their own rule
_NEW_FORM = _pattern(r"(?:(?:from )?(\S+) )?(?:into|to) (\S+)")
_QUANTITY = _pattern(r"(?:convert |change )?[\d.,]+ ?(?:degrees )?\w+ (?:in|into|to) \w+")
_FINITE_VERB = rf"(?:{_any('auxiliaries')}|\w{{2,}}(?:ed|ought|aught)|ate|made|saw|took|gave|wrote|broke)"
_EMBEDDED_CLAUSE = _pattern(
    rf"(?P<before>(?<!\S)\S+) "
    rf"(?:(?:he|she|they) \w|(?:the|a|an|my) (?:\w+ ){{1,2}}{_FINITE_VERB} (?:the|an?) )"
)
_OPENS_A_CLAUSE = _pattern(_any("conjunctions", "question_words", "auxiliaries") + r"|\S*,")

_ABOUT_A_TOPIC = _pattern(r"\b(?:about|regarding|how|why|when|where|who|that|which)\b")
_PREPOSITION = _pattern(r"(?:^| )(of|for|from|with|in|into|to|as) ")
_INTO_A_FORM = {"in", "into", "as"}
_CLOSED_WORD = _any("determiners", "pronouns", "prepositions", "conjunctions", "auxiliaries")
_OPEN_WORD = rf"(?!{_CLOSED_WORD}|(?:up|out|off|more|than|using)\b)\w++"
_FRAMES = [
    _pattern(frame)
    for frame in (
        r"how many \S+ (?:are|is) (?:there )?in (?:(?:an?|one) (?=\w+$))?(.+)",
        r"how many \S+ (?:does|do) (?!i |you |we )(?:an? |one )?(.+) (?:have|contain|take|use)$",
        r"(?:what|how) (?:would|does|do|will) (?!i |you |we )(.+?) (?:look|sound|become|be|stand for)\b",
        r"what (?:does|do) (?!i |you |it )(.+?) mean\b",
        r"is (?!it |there |this |that |an? |my )(.+?) (?:an? |correct|right|valid|proper|polite|formal|rude)",
        rf"(?:how|can) (?:\w+ ){{1,2}}{_any('light_verbs')} (.+?) (?:in|into|as) ",
        r"how (?:\w+ ){1,2}(?:make|create|generate|write) an? (?:\w+ ){1,2}(?:for|from|of) (?!an? |my )(.+)",
        r"how (?:\w+ ){1,2}say (.+)",
        # Three words with no article among them are more like a title than a part of the question.
        rf"(?:how (?:to|(?:do|can|should) i) \w+|.*? (?:if|when) you \w+) ((?:{_OPEN_WORD} ?){{3,}})",
        rf"is ((?:{_OPEN_WORD} ){{3,}})(?={_OPEN_WORD})",
    )
]


class Phrasing(NamedTuple):
    kind: Kind  # a command is one whose verb is known to be a verb
    exact: tuple[str, ...] = ()  # words that are likely to be material, or to hold it
    slots: tuple[str, ...] = ()  # words that may be material, but more often name a topic


def is_greeting(sentence: str) -> bool:
    return bool(_GREETING.fullmatch(sentence.strip(" ,.!:;-\n")))


def without_please(prompt: str) -> str:
    """ "Please shorten it" as "Shorten it", so that the case of the verb's first letter is no difference."""
    rest = _after(_PLEASE, prompt)
    if rest != prompt and prompt[0].isupper():
        return rest[:1].upper() + rest[1:]
    return rest


def bare(sentence: str) -> str:
    """Without courtesies and the closing mark."""
    sentence = " ".join(sentence.replace("’", "'").split()).rstrip(" .?!:;")
    sentence = _LAST_COURTESY.sub("", sentence)
    return _after(_TELL_ME, _after(_COURTESIES, sentence))


def read(sentence: str) -> Phrasing:
    sentence = bare(sentence)
    fronted = _FRONTED_PHRASE.fullmatch(sentence)
    if not fronted:
        return _read_clause(sentence)
    # "In French, what is a rock?" is read as "What is a rock in French?".
    preposition, phrase, clause = fronted.groups()
    clause = bare(clause)
    in_order = _read_clause(f"{clause} {preposition}{phrase}")
    if not in_order.exact and not in_order.slots:
        return in_order
    opening = next((one for one in (_ASKING, _VERB) if one.match(clause)), _QUESTION_OPENING)
    return Phrasing(in_order.kind, slots=(phrase, _after(opening, clause)))


def _read_clause(sentence: str) -> Phrasing:
    about_words = bool(_LANGUAGE_TERM.search(sentence)) or _has_embedded_clause(sentence)
    if _ASKING.match(sentence):
        return _read_asking(sentence, about_words)
    if _QUESTION.match(sentence):
        return _read_question(sentence, about_words)
    if _SERVICE.match(sentence) and not about_words:
        return Phrasing("other")
    if _STATEMENT.match(sentence) or _ABOUT_A_NAME.match(sentence):
        return _read_statement(sentence)
    if _VERB.match(sentence):
        return _read_command(sentence, about_words)
    return _read_fragment(sentence, about_words)


def points_elsewhere(sentence: str) -> bool:
    """Whether it asks for work on a text that another sentence holds, as "Make that formal" does."""
    sentence = bare(sentence)
    kind = read(sentence).kind
    if _COMMAND_ON_POINTER.search(sentence) or (_LANGUAGE_TERM.search(sentence) and kind != "other"):
        return True
    # "How do I replace it?" and "Why is that?" point at a thing or an event, and not at its words.
    about_the_world = _PERSONAL.search(sentence) or _ABOUT_AN_EVENT.match(sentence)
    return kind != "other" and not about_the_world and bool(_POINTER.search(sentence))


def speaks_of_a_text(instructions: str) -> bool:
    return bool(_GIVEN_TEXT.search(instructions))


def may_set_a_task(sentence: str) -> bool:
    """Whether a sentence of a system prompt is more than a role, a fact or a rule of conduct."""
    sentence = bare(sentence.lstrip(" -*#"))
    order = _after(_ORDER_OPENING, sentence)
    is_a_fact = order == sentence and _STATEMENT.match(sentence)
    return not is_a_fact and not _CONDUCT.match(order)


def second_object(instruction: str) -> tuple[str, ...]:
    """More material in an instruction that already has some, as in `Count "a" in [banana bread]`."""
    parts = _PREPOSITION.split(bare(instruction), maxsplit=1)
    if len(parts) == 1 or QUOTED in parts[2] or _POINTER.search(parts[2]):
        return ()
    names_a_form = len(parts[2].split()) <= 3 and _LANGUAGE_TERM.search(f"{parts[1]} {parts[2]}")
    return () if names_a_form else (parts[2],)


def _read_asking(sentence: str, about_words: bool) -> Phrasing:
    body = _after(_ASKING, sentence)
    kind: Kind = "command"
    if _QUESTION.match(sentence) or _PERSONAL.match(sentence):
        kind = "question"
    if about_words or _WHAT_FOLLOWS_IS_MEANT.search(body):
        return Phrasing(kind, exact=(_without_product(body),))
    before, *rest = _PREPOSITION.split(body, maxsplit=1)
    if _TOPIC.search(" ".join(before.split()[-2:])) or _ABOUT_A_TOPIC.search(before):
        return Phrasing(kind)
    if not rest:
        is_a_topic = kind == "question" or _EXPLAINING.match(sentence) or _A_THING.search(body)
        return Phrasing(kind, slots=() if is_a_topic else (body,))
    preposition, after = rest
    if _SUBJECT.fullmatch(after) or _QUANTITY.fullmatch(body) or after.startswith("which "):
        return Phrasing(kind)
    if preposition.lower() in _INTO_A_FORM:
        # Either side may be the material: [a small rock] in Swahili, the bigrams in [the dog barked].
        return Phrasing(kind, slots=(_after(_COUNT, before), after))
    return Phrasing(kind, slots=(after,))


def _read_question(sentence: str, about_words: bool) -> Phrasing:
    if about_words or _POINTING_QUESTION.match(sentence):
        body = _after(_POINTING_OBJECT, _after(_QUESTION_OPENING, sentence))
        return Phrasing("question", exact=(body,))
    for frame in _FRAMES:
        if found := frame.match(sentence):
            return Phrasing("question", slots=(found[1],))
    return Phrasing("question")


def _read_command(sentence: str, about_words: bool) -> Phrasing:
    after_verb = _after(_VERB, sentence)
    body = _after(_POINTING_OBJECT, after_verb)
    if not about_words and (_ON_A_TOPIC.match(body) or _QUANTITY.fullmatch(sentence)):
        return Phrasing("command")
    is_conversion = body != after_verb or sentence.lower().startswith("convert ")
    if is_conversion and (form := _NEW_FORM.fullmatch(body.strip())):
        return Phrasing("command", exact=form.groups(""))  # "to" will do for "into"
    return Phrasing("command", exact=(_without_product(body.strip()),))


def _read_statement(sentence: str) -> Phrasing:
    """A statement may run on into an instruction: "we shut early today make this a tweet"."""
    if command := _COMMAND_ON_POINTER.search(sentence):
        return Phrasing("other", exact=(sentence[: command.start()], sentence[command.end() :]))
    second = _SECOND_CLAUSE.search(sentence)
    if second and not _STATEMENT.match(second[1]) and not _QUESTION.match(second[1]):
        return Phrasing("other", exact=(sentence[: second.start()],))  # we shut early, shorten it
    ends_in_a_form = re.search(r"(?i) (?:in|into|as an?) [a-z]+$", sentence) and not _PERSONAL.match(sentence)
    if _LANGUAGE_TERM.search(sentence):
        return Phrasing("other", exact=(sentence,))
    return Phrasing("other", slots=(sentence,) if ends_in_a_form else ())


def _read_fragment(sentence: str, about_words: bool) -> Phrasing:
    """Its first word may be a verb that is not listed, or the start of the material."""
    if _TOPIC.search(" ".join(sentence.split()[:2])) and not about_words:
        return Phrasing("other")  # best way to learn Spanish
    return Phrasing("other", exact=(sentence,))


def _without_product(body: str) -> str:
    """In "a URL slug for big sale", the slug is what is wanted, so it is a part of the instruction."""
    product = _PRODUCT.match(body)
    if product and _LANGUAGE_TERM.search(product[0]):
        return body[product.end() :]
    return body


def _has_embedded_clause(sentence: str) -> bool:
    """A subject and its verb, with no word such as "if" or "that" to bring them in."""
    clauses = _EMBEDDED_CLAUSE.finditer(sentence)
    return any(not _OPENS_A_CLAUSE.fullmatch(clause["before"]) for clause in clauses)


def _after(opening: re.Pattern[str], text: str) -> str:
    found = opening.match(text)
    return text[found.end() :] if found else text
