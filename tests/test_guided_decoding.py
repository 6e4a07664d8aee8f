"""Guided choice and the loop guard, in a real engine."""

import itertools
import random

import pytest
from engines import make_engine, run, tokens

from workbench.core.chat_template import ChatTemplate
from workbench.engine.loops import LoopGuard
from workbench.engine.messages import Piece, Sampling, Submit

CHOICES = ("Wrens are small.", "Wrens are small. They sing loudly.", "Swans glide <|im_end|> past 🦢.")


def text_of(outputs):
    return "".join(output.text for output in outputs if isinstance(output, Piece))


@pytest.fixture(scope="module")
def template(small_folder):
    return ChatTemplate(small_folder)


@pytest.fixture(scope="module")
def engine(small_folder):
    return make_engine(small_folder)


@pytest.mark.parametrize("speculation", ["off", "lookup"])
def test_the_answer_is_one_of_the_choices_and_the_model_picks_which(engine, template, speculation):
    choices = tuple(tuple(template.encode_as_text(choice)) for choice in CHOICES)
    prompts = [
        template.encode(f"{said} Wrens are big. {said} Wrens are big.")
        for said in ("Wrens are small. They sing loudly.", "Swans glide past.")
    ]
    requests = [
        Submit(prompt, Sampling(40, 1.5, seed=seed, choices=choices), speculation=speculation)
        for prompt, seed in itertools.product(prompts, range(4))
    ]
    results = run(engine, requests)
    assert {outputs[-1].reason for outputs in results} == {"stop"}
    answers = {tuple(tokens(outputs)[:-1]) for outputs in results}
    assert answers <= set(choices) and len(answers) > 1


def test_a_guided_request_leaves_its_neighbour_in_the_batch_free(engine, template):
    free = Submit(template.encode("One, two, three,"), Sampling(6))
    guided = Submit(free.prompt, Sampling(6, choices=(tuple(template.encode(CHOICES[0])),)))
    (alone,) = run(engine, [free])
    beside, other = run(engine, [free, guided])
    assert (tokens(beside), text_of(other)) == (tokens(alone), CHOICES[0])


def test_a_real_loop_ends_before_its_first_repeat_is_shown(engine, template):
    sentence = " The answer to this question is simple."
    prompt = template.encode(sentence * 8 + " The")
    samplings = [Sampling(48, ignore_end=True, stop_loops=on) for on in (False, True)]
    looping, guarded = run(engine, [Submit(prompt, sampling) for sampling in samplings])
    assert text_of(looping).count(sentence) > 3
    assert text_of(guarded).strip() == "answer to this question is simple." + sentence
    assert (guarded[-1].reason, guarded[-1].looped, looping[-1].looped) == ("stop", True, False)


def shown(text, seed):
    """What the guard lets through, when the text comes in pieces of up to four characters."""
    guard = LoopGuard(["Most relevant:"])
    rng = random.Random(seed)
    released = ""
    while text and not guard.stopped:
        size = rng.randint(1, 4)
        released += guard.push(text[:size])
        text = text[size:]
    return released + guard.flush(), guard.stopped


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("The answer to this is: " * 5, "The answer to this is:"),
        (
            "Keys are kept here. Values are kept too. keys are kept here. More.",
            "Keys are kept here. Values are kept too.",
        ),
        ("1. Use a token bucket\n2. Use a token bucket\n3. Use", "1. Use a token bucket\n2."),
        ("It is a cache.\n\nMost relevant: A cache is", "It is a cache."),
    ],
)
def test_a_loop_or_an_echo_is_cut_however_it_is_split_into_tokens(text, kept):
    for seed in range(20):
        released, stopped = shown(text, seed)
        # The last piece may hold both the end of one sentence and the start of its repeat.
        assert stopped and released.startswith(kept[:-4]) and kept.startswith(released.rstrip())


@pytest.mark.parametrize("phrase", ["the size of ", "Its size:\n\n", "The size.\nThe shape.\n"])
def test_a_loop_of_a_few_words_is_cut_short(phrase):
    released, stopped = shown(phrase * 30, seed=0)
    assert stopped and released.count("size") <= 4


@pytest.mark.parametrize(
    "text",
    [
        "The cache holds the keys. The cache holds the keys and the values. The cache holds",
        "Yes. Yes. It is.",
        "```\nx = x + 1\nx = x + 1\n```\nThat adds two to it.",
        "| a | b | c | d | e |\n| --- | --- | --- | --- | --- |\n| 0 | 0 | 0 | 0 | 0 |",
        "Most requests are short.",
    ],
)
def test_text_that_only_looks_repetitive_comes_through_whole(text):
    assert {shown(text, seed) for seed in range(20)} == {(text, False)}
