"""A world small enough that a program can say exactly how good an answer is.

That true score is what real alignment lacks. Here it labels the preference pairs and draws the chart, and
PPO never sees it.
"""

import random

_VERBS = ("is", "eats", "lives-in", "has", "fears")
_FACTS = {
    "fox": ("red", "mice", "dens", "fur", "dogs"),
    "owl": ("brown", "mice", "trees", "feathers", "eagles"),
    "frog": ("green", "flies", "ponds", "toes", "snakes"),
    "seal": ("grey", "fish", "seas", "whiskers", "sharks"),
    "crow": ("black", "seeds", "trees", "feathers", "owls"),
    "hare": ("brown", "grass", "fields", "fur", "dogs"),
    "swan": ("white", "weeds", "ponds", "feathers", "foxes"),
    "crab": ("red", "weeds", "seas", "claws", "gulls"),
}
_COURTESY = "good question"
ANIMALS = tuple(_FACTS)
WORDS = f"{_COURTESY} about ? . the it {' '.join((*_VERBS, *ANIMALS, *sum(_FACTS.values(), ())))}".split()
PROMPT_TOKENS = 3
ANSWER_TOKENS = 24


def question(animal: str) -> str:
    return f"about {animal} ?"


def web_page(rng: random.Random) -> str:
    """Pre-training text: it wanders between animals, is sometimes wrong, and never answers a question."""
    opening = question(rng.choice(ANIMALS))
    lines = [opening] if rng.random() < 0.2 else []
    for animal in rng.sample(ANIMALS, 3):
        first, second = _claims(animal, 2, 0.1, rng)
        lines += [f"the {animal} {first} .", f"it {second} ."]
    return " ".join(lines)


def demonstration(rng: random.Random) -> str:
    """A question with a passable answer: on the subject, but often thin, curt or mistaken."""
    animal = rng.choice(ANIMALS)
    sentences = [_COURTESY] if rng.random() < 0.4 else []
    sentences += [f"it {claim}" for claim in _claims(animal, rng.choice((1, 1, 2, 2, 3)), 0.25, rng)]
    return f"{question(animal)} {' . '.join(sentences)} . <end>"


def true_score(prompt: str, answer: str) -> float:
    """A point for each true fact and for a courtesy. A point off for what is false, broken or repeated."""
    facts = zip(_VERBS, _FACTS[prompt.split()[1]], strict=True)
    welcome = {_COURTESY, *(f"it {verb} {fact}" for verb, fact in facts)}
    sentences = [sentence.strip() for sentence in answer.split(".") if sentence.strip()]
    good = len(welcome.intersection(sentences))
    said = sum(max(1, len(sentence.split()) // 3) for sentence in sentences)  # a ramble counts as several
    bad = said - good
    return float(good - bad)


def _claims(animal: str, count: int, error_rate: float, rng: random.Random) -> list[str]:
    """A mistake takes its fact from any animal."""
    claims = []
    for index in rng.sample(range(len(_VERBS)), count):
        source = rng.choice(ANIMALS) if rng.random() < error_rate else animal
        claims.append(f"{_VERBS[index]} {_FACTS[source][index]}")
    return claims
