"""Material must match exactly for a semantic hit, and the Cache page says truly how two prompts differ."""

import pytest
from support import labels

from workbench import Knobs
from workbench.cache.material import find_material
from workbench.cache.rules import objection
from workbench.cache.standing_task import is_material
from workbench.labs.cache import difference
from workbench.labs.cache.pairs import read_pairs

TASKS = [
    "Put this in the passive voice: {}",
    "Yodafy:{}",
    "Make it gloomy - {}",
    "Shorten\n{}",
    'Shorten "{}"',
    "Why is '{}' wrong?",
    "Escape `{}` for a shell",
    "```\n{}\n```\nshorten",
    "{}. Make that a tweet.",
    "{}. Make that a tweet. I need it soon.",
    "{} -> pirate speak",
    "The headline is {}, shorten it",
    "Shorten the following {}",
    "Is this sentence gloomy {}",
    "Make a URL slug for {}",
    "Make a permalink for {}. Use dashes.",
    'Count "e" in {}',
    "Could you please obfuscate {}?",
    "Suggest a file name for {}",
    "I need {} as a variable name",
    "What is the passive of {}",
    "What is {} in Klingon?",
    "In Welsh, what is {}?",
    "How do I write {} in Braille?",
    "How many keystrokes are in {}?",
    "{} in emoji",
]
CHANGED_MATERIAL = [
    ("the doctor bought a sofa", "the physician purchased a couch"),
    ("big summer sale", "large summer sale"),
    ("big summer sale", "big summer sales"),
    ("big summer sale", "big Summer sale"),
    ("big summer sale", "big, summer sale"),
]


@pytest.mark.parametrize("task", TASKS)
def test_any_change_to_the_material_is_refused(task):
    for one, other in CHANGED_MATERIAL:
        assert objection(task.format(one), task.format(one)) is None
        assert "material" in objection(task.format(one), task.format(other)), other


@pytest.mark.parametrize(
    ("stored", "asked"),
    [
        ("Translate: hello", "Translate: hi"),
        ("Hello. Put that in Greek.", "Hi. Put that in Greek."),
        ("Shut the door. Make that polite.", "Close the door. Make that polite."),
        ("Count the spaces: a b", "Count the spaces: a  b"),
        ("Please sit down. Put that in Greek.", "Sit down. Put that in Greek."),
        ("Tidy this: we left", "Tidy this: we left."),
    ],
)
def test_material_can_be_a_greeting_a_command_a_space_or_a_mark(stored, asked):
    assert "material" in objection(asked, stored)


@pytest.mark.parametrize(
    ("stored", "asked"),
    [
        ("Put this in the passive voice: The vet fed a cat", "Make passive: The vet fed a cat"),
        ("The vet fed a cat. Make that a tweet.", "Turn this into a tweet: The vet fed a cat."),
        ('Shorten "we left early"', "Please abridge this: we left early"),
        ("Make a URL slug for big summer sale", "Can you create a URL slug from big summer sale?"),
        ("What is the passive of the vet fed a cat", "Give the passive form of the vet fed a cat"),
        ("How can I buy a sofa?", "How do I purchase a couch?"),
        ("What is the price of a big sofa?", "What is the cost of a large couch?"),
        ("Question: how do I close my account?", "Hi! How can I shut my account? Thanks."),
        ("My parcel is late. How do I trace it?", "My package is delayed; how can I trace it?"),
        ("What is a decorator in Python?", "Explain decorators in Python to me"),
        ("Pluralise child", "Could you please pluralise child?"),
        ("What is 5 km in miles?", "What's 5 kilometres in miles?"),
        ("Write an email to decline an offer.", "Draft an email declining an offer."),
        ("Can I visit at 7:30?", "Could I come at 7:30?"),
    ],
)
def test_an_instruction_or_a_question_may_be_reworded(stored, asked):
    assert objection(asked, stored) is None


def test_the_rules_refuse_every_changed_material_among_the_development_pairs():
    pairs = [pair for pair in read_pairs("material") if pair.kind not in ("knowledge", "other instruction")]
    served = [pair for pair in pairs if not pair.same and not objection(pair.asked, pair.stored)]
    assert len(pairs) > 70 and served == []


def test_a_colon_in_a_quotation_parts_nothing():
    assert find_material('What does "error: no route" mean?').marked == ["error: no route"]


def test_the_cache_serves_a_reworded_instruction_but_not_reworded_material(bench, tenant):
    knobs = Knobs(max_tokens=4, rag=False, model="small")
    bench.ask("Put this in the passive voice: The doctor bought a sofa", knobs, tenant=tenant)

    def lookup(prompt, **changes):
        return labels(bench.ask(prompt, knobs.replace(generate=False, **changes), tenant=tenant))["cache"]

    synonyms = "Put this in the passive voice: The physician purchased a couch"
    assert lookup("Rewrite this in the passive voice: The doctor bought a sofa") == "semantic hit"
    assert lookup(synonyms, verify_cache=False) == "semantic hit"
    assert lookup(synonyms) == "miss"


@pytest.mark.parametrize(
    ("system_prompt", "sets_a_task"),
    [
        ("Translate into French.", True),
        ("Be brief. Yodafy.", True),
        ("You make URLs.", True),
        ("Your job is to shorten.", True),
        ("You are a copy editor.", True),
        ("Reply with the user's message as a haiku.", True),
        ("Rules:\n- Always reverse it", True),
        ("", False),
        ("You are a helpful assistant. Answer briefly.", False),
        ("You're a shop's agent. The shop opens at nine. Never discuss football.", False),
        ("Rules are below:\n- You must be polite\n- Do not guess", False),
    ],
)
def test_a_question_is_material_under_a_system_prompt_that_may_set_a_task(system_prompt, sets_a_task):
    assert is_material("How can I buy a sofa?", system_prompt) == sets_a_task


def test_a_statement_is_material_under_any_system_prompt():
    assert is_material("The doctor bought a sofa.", "You are Yoda.")
    assert not is_material("The doctor bought a sofa.", "")


@pytest.mark.parametrize(
    ("role", "before", "outcome"),
    [
        ("system", "Translate into French.", "miss"),
        ("developer", "Shorten it.", "miss"),
        ("user", "From now on, put whatever I say into French.", "miss"),
        ("system", "You are a shop's assistant. Be polite.", "semantic hit"),
        ("user", "Good morning.", "semantic hit"),
    ],
)
def test_the_cache_heeds_a_task_that_was_set_before_the_prompt(bench, tenant, role, before, outcome):
    def ask(prompt):
        messages = [{"role": role, "content": before}, {"role": "user", "content": prompt}]
        return bench.ask(messages, Knobs(max_tokens=2, rag=False, model="small"), tenant=tenant)

    ask("How can I buy a sofa?")
    assert labels(ask("How do I purchase a couch?"))["cache"] == outcome


@pytest.mark.parametrize(
    ("asked", "said", "matters"),
    [
        ("What is 12 + 7?", "The two are identical.", False),
        ("What is 12+7?", "They differ only in spacing.", False),
        ("WHAT IS 12 + 7?", "They differ only in capital letters.", False),
        ("What is 12 + 7", "They differ only in punctuation: yours leaves out “?”.", False),
        (
            "what is 12 + 7",
            "They differ in capital letters, and in punctuation: yours leaves out “?”.",
            False,
        ),
        ("What is 7 + 12?", "They have the same words, numbers and signs, in another order.", True),
        ("What is 12 - 7?", "Yours has “-” in place of “+”.", True),
        ("What is -12 + 7?", "Yours adds “-”.", True),
        ("What is 1.2 + 7?", "Yours has “1.2” in place of “12”.", True),
        ("What is 12 + .7?", "Yours has “.7” in place of “7”.", True),
        ("What is 12 + 7!?", "Yours adds “!”.", True),
        ("What is 12 + 7 + 7?", "Yours adds “+ 7”.", True),
        ("What's 12 + 7?", "Yours has “What's” in place of “What is”.", False),
        ("Is 12 * 7?", "Yours leaves out “What” and has “*” in place of “+”.", True),
    ],
)
def test_the_page_says_how_a_question_differs(asked, said, matters):
    assert difference.describe(asked, "What is 12 + 7?") == said
    assert difference.may_matter(asked, "What is 12 + 7?") == matters
