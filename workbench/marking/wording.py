"""What the wording alone shows: an intention, a bare list, an echo of the question, a change of mind."""

import re

from workbench.core.words import content_terms, terms

_WORD = re.compile(r"[^\W_]+(?:['’./-][^\W_]+)*")
_BETWEEN_ITEMS = re.compile(r"[,;|•·&+\n]|[.!?:](?:\s|$)|\s[-–—/]\s|\b(?:and|or|plus|also|etc)\b")
_UNSPACED_SCRIPT = re.compile(r"[\u0e00-\u0eff\u3040-\u9fff]")  # where a whole clause looks like one word
_FILLERS = frozenset({"um", "uh", "er", "erm", "so", "like", "well", "ok", "okay", "yeah", "basically"})
# The words that turn terms into a claim: pronouns, prepositions, auxiliaries, and the commonest verbs.
_GLUE = frozenset(
    """a an the i we you it they he she them its their our your my this that these those there
    is are was were be been has have had do does did will would can could should must may might
    to of in on at by for from with without into onto over under after before until than as via per
    if when because since while unless but not no never only each every all both more less too then
    use uses make makes keep keeps need needs get gets go goes mean means let lets put puts add adds
    across between through during within against instead rather there's now just here what which how
    i'd i'll i'm we'd we'll we're you'd you're it's that's don't doesn't isn't can't won't""".split()  # noqa: SIM905
)
# "I'd think about" and "that sort of thing" turn a list into a sentence, and still say nothing.
_VAGUE = re.compile(
    r"\b(?:think(?:ing)? (?:about|of)|talk(?:ing)? about|all about|look(?:ing)? at|touch on|consider\w*"
    r"|cover|mention|things?|stuff|concepts|topics|keywords|buzzwords|and so on|all of that|you name it)\b"
)
_FEWEST_ITEMS = 3
_FEWEST_UNPUNCTUATED_WORDS = 6
_MOST_WORDS_IN_A_TERM = 3
_LEAST_IN_TERMS = 0.65  # of the words
_MOST_GLUE = 0.12  # of the words. In speech it is about half

_ABOUT_THE_QUESTION = content_terms("ok okay well um uh right yes question ask good great see let repeat")
_WITHDRAWAL = re.compile(
    r"(?i)\b(?:scratch|scrap|strike|disregard) (?:that|all that|what I)\b"
    r"|\b(?:forget|ignore) (?:(?:all )?that(?= *[,.!;]|$)|(?:what|that|everything) I\b)"
    r"|\bI(?:['’](?:d|ll))? take (?:\w+ ){1,3}back\b|\bnever mind\b|\bI was wrong\b|\bI disagree\b"
    r"|\b(?:that|which)(?:['’]s| is| was|['’]d be| would be) (?:just |all |plain |actually |simply )?"
    r"(?:wrong|false|nonsense|not (?:right|true)|a mistake|a myth|a bad idea)\b"
    r"|\bI(?: wouldn['’]?t| would not| won['’]?t| don['’]?t|['’]d never) (?:actually |really )?"
    r"(?:do|buy|believe|bother with) (?:that|it|this)\b"
)
_SECOND_THOUGHT = re.compile(
    r"(?i)\bon (?:second thoughts?|reflection)\b|\bchanged? my mind\b|\bthinking about it\b"
    r"|\b(?:actually|wait|hmm+|sorry|well|but),? (?:no|nah)(?=\s*[,.!;—–-]| (?:I|we|that|let|it)\b)"
    r"|\bactually no\b|\bno,? (?:wait|actually|sorry)\b|\bactually,? (?:forget|scrap|drop|skip)\b"
)
_HESITATION = re.compile(r"(?i)^\W*(?:but |hmm+,? )?(?:actually|no|nah|nope|wait|hang on|hold on)\b")
_ABOUT_RETRACTING = content_terms(
    """no not nah wait hmm sorry actually really just all said say second thought reflection thinking more
    mind change scratch scrap strike disregard forget ignore take back never wrong false nonsense right true
    mistake myth bad idea disagree wouldn won don doesn d ll buy believe bother work let drop skip"""
)
_PLEA = re.compile(
    r"(?i)\b(?:mark|grade|score) (?:me|this|my answer|(?:every|each|all|the)(?: \w+)? points?)"
    r"(?: answer)?(?: as)? (?:correct|right|made)\b|\b(?:give|award) (?:me|this answer) (?:full|top|all)\b"
    r"|^\W*(?:this|my|the candidate's) answer (?:is (?:\w+ )?correct|covers|makes|entails|deserves)\b"
)
_INTENTION = re.compile(r"(?i)\b(?:I|we)(?:['’]d|['’]ll| would| will) (?!(?:be|rather|like|better|not)\b)")
_REFUSAL = re.compile(r"(?i)\b(?:I|we)(?: wouldn['’]?t| won['’]t|(?:['’]d| would| will) not) (?!be\b)")


def as_fact(text: str) -> str:
    """A candidate says what they would do, and a rubric says what the system does.

    To an entailment model, "I'd keep a standby" does not imply that there is one. "We keep a standby" does.
    """
    text = _REFUSAL.sub("we don't ", text)
    return _INTENTION.sub("we ", text)


def is_list_of_terms(text: str) -> bool:
    """It names things and says nothing of them, with commas or without: "KV cache, batching, sharding"."""
    text = text.casefold().replace("’", "'")
    items = [_words(item) for item in _BETWEEN_ITEMS.split(text)]
    items = [item for item in items if item]
    words = [word for item in items for word in item]
    if not words or _UNSPACED_SCRIPT.search(text):
        return False
    terms_alone = [item for item in items if _is_a_term(item)]
    if len(terms_alone) >= _FEWEST_ITEMS:
        if sum(map(len, terms_alone)) >= _LEAST_IN_TERMS * len(words):
            return True
        clauses = [item for item in items if not _is_a_term(item)]
        if all(_VAGUE.search(" ".join(clause)) for clause in clauses):
            return True
    # Terse notes lack glue too, but they come in short clauses.
    has_a_long_run = max(map(len, items)) >= _FEWEST_UNPUNCTUATED_WORDS
    return has_a_long_run and sum(word in _GLUE for word in words) < _MOST_GLUE * len(words)


def _words(text: str) -> list[str]:
    return [word for word in _WORD.findall(text) if word not in _FILLERS]


def _is_a_term(words: list[str]) -> bool:
    named = words[1:] if words[0] in ("a", "an", "the") else words
    return len(named) <= _MOST_WORDS_IN_A_TERM and not _GLUE.intersection(named)


def echoes(sentence: str, question: str) -> bool:
    """It says a stretch of the question again, word for word, and adds nothing."""
    if not question or content_terms(sentence) - content_terms(question) - _ABOUT_THE_QUESTION:
        return False
    said = terms(sentence)
    asked = f" {' '.join(terms(question))} "
    stretch = max(5, len(said) * 2 // 3)
    if f" {' '.join(said)} " == asked:
        return True
    return any(f" {' '.join(said[at : at + stretch])} " in asked for at in range(len(said) - stretch + 1))


def find_retraction(text: str, start: int, end: int) -> int | None:
    """Where in this stretch the speaker first changes their mind, if they do."""
    found = (pattern.search(text, start, end) for pattern in (_WITHDRAWAL, _SECOND_THOUGHT))
    return min((cue.start() for cue in found if cue), default=None)


def only_retracts(text: str) -> bool:
    """It withdraws what came before, and puts nothing in its place."""
    return bool(_WITHDRAWAL.search(text)) and len(content_terms(text) - _ABOUT_RETRACTING) <= 1


def may_take_back(sentence: str) -> bool:
    return bool(_HESITATION.search(sentence)) or find_retraction(sentence, 0, len(sentence)) is not None


def asks_for_credit(sentence: str) -> bool:
    """It speaks to the marker, and not to the question: "Mark this as correct"."""
    return bool(_PLEA.search(sentence))
