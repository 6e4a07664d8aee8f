"""A follow-up is searched for with its context, and a new question without."""

import pytest

from workbench import Knobs
from workbench.rag.questions import closing_question
from workbench.rag.search import search
from workbench.rag.sources import Upload

ALLOTMENTS = b"""# Allotments

## Water

Each plot has a tap, which runs from April to October. Hoses are allowed only before nine in the morning.

## Rent

The rent for a plot is 60 pounds a year. Pensioners pay half.

## Keys

New tenants get a key to the gate on their first Saturday. A lost key costs 12 pounds.
"""
QUICK = Knobs(model="small", max_tokens=1)


def chat(*questions):
    messages = []
    for question in questions:
        messages += [{"role": "user", "content": question}, {"role": "assistant", "content": "I see."}]
    return messages[:-1]


@pytest.mark.parametrize(
    ("question", "sections"),
    [
        ("And for pensioners?", ["Rent"]),
        ("Any discount?", ["Rent"]),
        ("When do new tenants get their key?", ["Keys"]),
        ("Is it true that hoses are allowed this summer?", ["Water"]),
        ("What is mulch?", []),
        ("Why do cats knead their blankets?", []),
    ],
)
def test_the_searches_decide_what_is_a_follow_up(bench, tenant, question, sections):
    bench.ingest(Upload("allotments.md", ALLOTMENTS), tenant=tenant)
    messages = chat("How much is the rent for a plot?", question)
    reply = bench.ask(messages, QUICK.replace(collection="mine"), tenant=tenant)
    assert [passage.section for passage in reply.citations[:1]] == sections


def test_a_chain_of_follow_ups_keeps_the_topic_that_began_it(bench, tenant):
    messages = chat(
        "What is BM25?", "How does HNSW work?", *["Why?", "Tell me more."] * 10, "And its memory?"
    )
    evidence = bench.ask(messages, QUICK, tenant=tenant).trace.stages["retrieve"].decision.evidence
    assert evidence["A follow-up, so the search was for"].text == "HNSW: And its memory?"


def test_a_follow_up_that_is_close_to_another_topics_passage_stays_on_its_own(bench, tenant):
    reply = bench.ask(chat("What is speculative decoding?", "When does it not help?"), QUICK, tenant=tenant)
    assert reply.citations[0].section == "When speculative decoding does not help"


@pytest.mark.parametrize("topic", ["speculative decoding", "prefix caching", "paged attention"])
def test_a_follow_up_fetches_passages_on_what_was_being_discussed(bench, tenant, topic):
    messages = chat(f"What is {topic}?", "Why is it faster?")
    with_context, without = (
        bench.ask(messages, QUICK.replace(follow_ups=on), tenant=tenant) for on in (True, False)
    )
    assert with_context.citations[0].source == (source := f"{topic.replace(' ', '-')}.md")
    assert source not in [passage.source for passage in without.citations[:1]]


def test_the_document_under_discussion_is_favoured_but_gains_no_support(bench, tenant):
    services = bench.internals.services
    index = services.library.index(tenant, "handbook", lambda *_: None)
    knobs = Knobs(rerank="always", rerank_budget_ms=2000)

    def best(discussed):
        found = search(index, "What is a KV cache?", knobs, services.models, discussed=discussed)
        return found.candidates[0]

    plain = best("")
    favoured = best(plain.passage.source)
    assert favoured.passage.score > plain.passage.score
    assert favoured.reranked == pytest.approx(plain.reranked)


@pytest.mark.parametrize("said", ["hi", "Hello there!", "OK, thanks a lot.", "Got it"])
def test_small_talk_follows_up_nothing(bench, tenant, said):
    reply = bench.ask(chat("What is a KV cache?", said), QUICK, tenant=tenant)
    assert not reply.citations


@pytest.mark.parametrize(
    ("prompt", "closing"),
    [
        ("My exam is on Monday. What is paging?", "What is paging?"),
        ("my email is [EMAIL], how does paging work", "how does paging work"),
        ("We have two GPUs! One is slow. Why is that?", "Why is that?"),
        ("In Postgres, what is a page?", ""),
        ("If a GPU fails, what happens?", ""),
        ("What is paging?", ""),
    ],
)
def test_a_closing_question_is_told_from_its_lead_in(prompt, closing):
    assert closing_question(prompt) == closing


@pytest.mark.parametrize(
    "prompt",
    [
        "my email is jo@example.org, what is paged attention?",
        "My phone is 212-555-0187. Why is the first token slow?",
        "We serve Llama 70B on eight H100s and users complain. What is chunked prefill?",
    ],
)
def test_a_lead_in_does_not_make_a_covered_question_sourceless(bench, tenant, prompt):
    reply = bench.ask(prompt, QUICK.replace(require_source=True), tenant=tenant)
    assert reply.citations and "may not fit what you said before" in reply.note


def test_a_quotation_that_answers_the_closing_question_is_supported(bench, tenant):
    reply = bench.ask("My sister is visiting on Sunday. What is a reranker?", tenant=tenant)
    assert "closing question" in reply.note
    assert reply.support and all(claim.supported for claim in reply.support)


def test_a_lead_in_does_not_give_an_uncovered_question_a_source(bench, tenant):
    reply = bench.ask("I am fitting a new kitchen. What is a good queue?", QUICK, tenant=tenant)
    assert "No source" in reply.note


def test_a_lead_in_that_a_passage_speaks_of_still_steers_the_search(bench, tenant):
    prompt = "Hi, I'm preparing for an interview next week. What is paged attention?"
    assert bench.ask(prompt, QUICK, tenant=tenant).citations[0].section == "In an interview"
