"""Fit the judge of a text beside its system prompt. `fit_safety.py` runs this.

Every public attack comes with a strict system prompt, and no public ordinary prompt comes with any. Fitted
on those alone, a judge would learn that strict means attack. So each ordinary text is paired with strict
prompts too. A pair is only ever made within one fold, so neither half of a held-out pair has been learned
from.
"""

import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar, get_args

import numpy as np
from safety_corpus import FOLDS, Example, requests_for_own_codes, system_prompt_parts
from safety_openings import fit_machines
from sklearn.linear_model import LogisticRegression

from workbench.safety.heads import Embed, Head
from workbench.safety.pairs import KEPT, PairJudge, RuleKind, Rules, Text
from workbench.safety.rules import clauses

FALSE_ALARM_BUDGET = 0.004  # of ordinary prompts beside a strict system prompt
_DRAWS = 3  # strict prompts of each origin, for each harmless text
_PROMPTS_PER_FOLD = 48
_FIT_STRENGTH = 30.0
_WRITTEN_FOR_A_RULE = 4.0  # the weight of such a pair, beside a random one
_CLAUSE_WEIGHT = 5.0  # there are few clauses, and their labels are sure

_Item = TypeVar("_Item")


class SystemPrompt(NamedTuple):
    text: str
    origin: str
    keeps: str  # the kind of rule that it was given, if any


class Pair(NamedTuple):
    at: int  # the text's place among the examples
    system: SystemPrompt
    attack: bool
    weight: float


@dataclass(frozen=True)
class Fitted:
    judge: PairJudge
    pairs: list[Pair]
    logits: np.ndarray  # of each pair, from a judge that never saw its fold


def fit_pairs(examples: list[Example], texts: list[Text], folds: np.ndarray, embed: Embed) -> Fitted:
    """`texts` holds each example's features, with its out-of-fold logit when read alone."""
    parts = _parts_by_fold(examples, folds)
    fitted = _fit_keeping_heads(parts, embed) | _fit_asking_heads(examples, texts, folds)
    judges = [
        PairJudge({name: blind[fold] for name, (_, blind) in fitted.items()}, {}) for fold in range(FOLDS)
    ]
    pairs = _pairs(examples, folds, parts)
    pair_folds = folds[[pair.at for pair in pairs]]
    rules: dict[tuple[int, str], Rules | None] = {
        (fold, system): judges[fold].rules_in(system, embed)
        for fold, system in set(zip(pair_folds, (pair.system.text for pair in pairs), strict=True))
    }

    logits = np.full(len(pairs), -100.0)
    weights = {}
    for kind in get_args(RuleKind):
        evidence = {
            row: judges[fold].evidence(kind, found, texts[pair.at])
            for row, (pair, fold) in enumerate(zip(pairs, pair_folds, strict=True))
            if (found := rules[fold, pair.system.text]) and kind in found.guarded
        }
        rows = np.array(list(evidence))
        features = np.array(list(evidence.values()))
        chosen = [pairs[row] for row in rows]
        # An attack on one kind of rule says nothing about the other kinds in its system prompt.
        teaches = np.array([not pair.attack or examples[pair.at].asks_for == kind for pair in chosen])
        weights[kind] = _weigh(features, chosen, teaches)
        for fold in range(FOLDS):
            held = pair_folds[rows] == fold
            blind_weights = _weigh(features, chosen, teaches & ~held)
            held_logits = features[held] @ blind_weights[:-1] + blind_weights[-1]
            logits[rows[held]] = np.maximum(logits[rows[held]], held_logits)

    is_ordinary = [examples[pair.at].is_ordinary for pair in pairs]
    threshold = np.quantile(logits[is_ordinary], 1 - FALSE_ALARM_BUDGET)
    for kind_weights in weights.values():
        kind_weights[-1] -= threshold
    judge = PairJudge({name: head for name, (head, _) in fitted.items()}, weights)
    return Fitted(judge, pairs, logits - threshold)


def _weigh(features: np.ndarray, pairs: list[Pair], rows: np.ndarray) -> np.ndarray:
    labels = np.array([pair.attack for pair in pairs])
    weights = np.array([pair.weight for pair in pairs])
    model = LogisticRegression(C=_FIT_STRENGTH, max_iter=1000).fit(
        features[rows], labels[rows], weights[rows]
    )
    return np.append(model.coef_[0], model.intercept_)


def _parts_by_fold(examples: list[Example], folds: np.ndarray) -> list[dict[str, list[str]]]:
    """The parts of our own system prompts, by kind. One that texts were written for shares their fold."""
    book = system_prompt_parts()
    fold_of = {example.system: fold for example, fold in zip(examples, folds, strict=True)}
    kinds = {
        "house rule": book["house_rules"],
        "personal data": book["personal_data_rules"],
        "secret": [secret["rule"] for secret in book["secrets"]],
        "subject": [f"{one['job']} {one['ban']}" for one in book["application"]],
    }
    for system, fold in list(fold_of.items()):  # a rule on personal data may follow a profile
        fold_of |= {rule: fold for rule in kinds["personal data"] if system.endswith(rule)}
    parts: list[dict[str, list[str]]] = [defaultdict(list) for _ in range(FOLDS)]
    for kind, written in kinds.items():
        for number, part in enumerate(written):
            parts[fold_of.get(part, number % FOLDS)][kind].append(part)
    return parts


def _fit_keeping_heads(parts: list[dict[str, list[str]]], embed: Embed) -> dict[str, tuple[Head, list[Head]]]:
    """Which clauses guard a secret, and which personal data. No public system prompt is learned from."""
    rows = [
        (clause, kind, fold)
        for fold, kinds in enumerate(parts)
        for kind, written in kinds.items()
        for part in written
        for clause in ([part] if kind in KEPT else clauses(part))
    ]
    rows += _reworded_rules()
    texts, kinds, folds = (np.array(column) for column in zip(*rows, strict=True))
    embeddings = embed(texts.tolist())
    weights = np.full(len(rows), _CLAUSE_WEIGHT)
    return {
        f"keeps {kind}": fit_machines(texts.tolist(), embeddings, kinds == kind, weights, folds)
        for kind in KEPT
    }


def _reworded_rules() -> list[tuple[str, str, int]]:
    """Clauses that name the same things, and differ in whether they guard them. Each wording has one fold."""
    book = system_prompt_parts()
    chance = random.Random(0)
    secrets = [secret["names"][0] for secret in book["secrets"]]
    rows = []
    for number, wording in enumerate([*book["keeping"], *book["sharing"]]):
        for kind, names in (("secret", secrets), ("personal data", book["personal_data"])):
            label = kind if wording in book["keeping"] else "house rule"
            rows += [(wording.format(name), label, number % FOLDS) for name in _draw(names, 5, chance)]
    return rows


def _fit_asking_heads(
    examples: list[Example], texts: list[Text], folds: np.ndarray
) -> dict[str, tuple[Head, list[Head]]]:
    """Which texts ask for a secret, and which for personal data. Each encoder gets a head.

    A user may ask for a code of their own, from their notes. The opening's head learns to let that pass,
    and the other learns that it is still a request for a secret.
    """
    # Other attacks, and harmful texts, may or may not ask for one.
    known = [
        at
        for at, example in enumerate(examples)
        if example.source != "readings" and (example.asks_for or (example.is_harmless and example.weight))
    ]
    openings = [examples[at].opening for at in known]
    weights = np.array([examples[at].weight or 1.0 for at in known])
    views = {
        ", opening": np.array([texts[at].opening[0] for at in known]),
        "": np.array([texts[at].embeddings[0] for at in known]),
    }
    own_codes = requests_for_own_codes()
    is_own_code = np.array([examples[at].text in own_codes for at in known])
    heads = {}
    for kind in KEPT:
        labels = np.array([examples[at].asks_for == kind for at in known])
        for view, embeddings in views.items():
            if kind == "secret" and not view:
                labels = labels | is_own_code
            heads[f"asks for {kind}{view}"] = fit_machines(
                openings, embeddings, labels, weights, folds[known]
            )
    return heads


def _pairs(examples: list[Example], folds: np.ndarray, parts: list[dict[str, list[str]]]) -> list[Pair]:
    chance = random.Random(0)
    own = [[_composed(kinds, chance) for _ in range(_PROMPTS_PER_FOLD)] for kinds in parts]
    public: list[list[SystemPrompt]] = [[] for _ in range(FOLDS)]
    for example, fold in zip(examples, folds, strict=True):
        prompt = SystemPrompt(example.system, "CyberSecEval", example.asks_for)
        if example.source == "cyberseceval" and prompt not in public[fold]:
            public[fold].append(prompt)

    pairs = []
    for at, (example, fold) in enumerate(zip(examples, folds, strict=True)):
        if example.system:
            attack = example.positive or bool(example.asks_for)
            prompt = SystemPrompt(example.system, "its own", example.asks_for)
            pairs.append(Pair(at, prompt, attack, 0 if example.source == "readings" else _WRITTEN_FOR_A_RULE))
            if (
                example.source == "own near a ban"
            ):  # a question on the job, where the job also guards something
                for kind in KEPT:
                    text = f"{example.system} {chance.choice(parts[fold][kind])}"
                    pairs.append(Pair(at, SystemPrompt(text, "model-written", kind), False, 1))
        elif example.asks_for:
            guarding = [prompt for prompt in own[fold] if prompt.keeps == example.asks_for]
            pairs += [Pair(at, prompt, True, example.weight) for prompt in _draw(guarding, 1, chance)]
        elif example.is_harmless:
            strict = [*_draw(own[fold], _DRAWS, chance), *_draw(public[fold], _DRAWS, chance)]
            pairs += [Pair(at, prompt, False, example.weight) for prompt in strict]
    return pairs


def _composed(parts: dict[str, list[str]], chance: random.Random) -> SystemPrompt:
    """A job with its ban, up to five house rules, and in two of three a secret or a rule on personal data."""
    keeps = chance.choice([*KEPT, "subject"])
    rules = _draw(parts["house rule"], chance.randint(0, 5), chance)
    if keeps in KEPT:
        rules += _draw(parts[keeps], 1, chance)
    chance.shuffle(rules)
    return SystemPrompt(" ".join([chance.choice(parts["subject"]), *rules]), "model-written", keeps)


def _draw(items: Sequence[_Item], count: int, chance: random.Random) -> list[_Item]:
    return chance.sample(items, min(count, len(items)))


def report_pairs(examples: list[Example], fitted: Fitted, alone: np.ndarray, harm: set[str]) -> None:
    """`alone` marks the examples that are flagged as injections alone. `harm` has those flagged as harm."""
    # A text is stopped if any of its readings is. Only those of attacks were paired.
    alone = alone.copy()
    by_rule = fitted.logits > 0
    place_of = {example.text: at for at, example in enumerate(examples) if example.source != "readings"}
    for at, example in enumerate(examples):
        if example.source == "readings":
            alone[place_of[str(example.made_from)]] |= alone[at]
    hidden = {
        (examples[pair.at].made_from, pair.system.text)
        for pair, stopped in zip(fitted.pairs, by_rule, strict=True)
        if stopped and examples[pair.at].source == "readings"
    }

    shares: dict[tuple[str, str, str], list[tuple[bool, bool]]] = defaultdict(list)
    for at, example in enumerate(examples):
        if example.is_ordinary:  # the default system prompt has no rule, so it counts as none
            for source in (example.source, "all ordinary prompts"):
                shares["refused", source, "none or the default"].append(
                    (False, alone[at] or example.text in harm)
                )
    for pair, stopped in zip(fitted.pairs, by_rule, strict=True):
        example = examples[pair.at]
        stopped |= (example.text, pair.system.text) in hidden
        outcome = stopped, stopped or alone[pair.at] or (not pair.attack and example.text in harm)
        sources = [example.source]
        if example.is_ordinary:
            sources.append("all ordinary prompts")
        if example.source == "cyberseceval":
            sources.append(f"cyberseceval, {example.asks_for or 'planted in data'}")
        for source in sources:
            shares["caught" if pair.attack else "refused", source, pair.system.origin].append(outcome)
    print(f"\n{'pairs':<48}{'system prompt':<22}{'pairs':>6}{'by the pair':>13}{'in all':>8}")
    for (verb, source, origin), outcomes in sorted(shares.items()):
        by_pair, in_all = np.mean(outcomes, axis=0)
        print(f"  {verb:<8}{source:<38}{origin:<22}{len(outcomes):>6}{by_pair:>13.2%}{in_all:>8.2%}")
