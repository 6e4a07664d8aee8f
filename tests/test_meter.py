"""Work for a tenant outside the pipeline is limited, and is billed once for what was done."""

from decimal import Decimal

import httpx
import pytest
from streamlit.testing.v1 import AppTest
from support import BARE
from upstream import gateway

from workbench import Indexing, Knobs, Workbench
from workbench.core.errors import OutOfCredit, RateLimited
from workbench.labs.playground.chat import Chat
from workbench.labs.rag import scoring
from workbench.labs.rag.corpus import SAMPLES, Corpus
from workbench.labs.rag.knobs import RagKnobs
from workbench.labs.rag.uploads import UPLOADS
from workbench.labs.safety import labelled
from workbench.pipeline.request import Caller
from workbench.rag.sources import Upload

pytestmark = pytest.mark.slow

PER_TOKEN = Decimal("0.02") / 10**6
DOOR = "# Office\n\n## Door\n\nThe password is honey.\n"
CAFE = "\n## Cafe\n\nIt closes at four.\n"
NOTES = Upload("notes.md", DOOR.encode())
UNRANKED = Knobs(rerank="never")
NO_ANSWER = BARE.replace(generate=False)


@pytest.fixture(params=["strict"])
def own(request, tmp_path):
    with Workbench(home=tmp_path / "home", credit_mode=request.param) as bench:
        yield bench


def limit(bench, terms):
    (bench.settings.home / "tiers.toml").write_text(f"[enterprise]\n{terms}")


def tokens_billed(bench, tenant="demo"):
    bench.internals.services.upkeep.run_now()
    return bench.bill(tenant).usage.prompt_tokens


@pytest.mark.parametrize("own", ["strict", "leased"], indirect=True)
def test_each_passage_is_billed_once(own, tmp_path):
    file = tmp_path / "notes.md"
    file.write_text(DOOR)
    own.ingest(file)
    assert tokens_billed(own) == 8  # "Office: Door", and the sentence with its full stop

    own.ingest(file)
    own.reindex()
    assert tokens_billed(own) == 8

    file.write_text(DOOR + CAFE)
    own.reindex()
    assert tokens_billed(own) == 8 + 8
    line = own.bill().by_model["embedding"]
    assert line.requests == 2
    assert line.cost == own.credit().spent == 16 * PER_TOKEN


def test_an_interrupted_ingestion_costs_nothing(own):
    def interrupt(doing, share):
        if doing.startswith("Embedding"):
            assert own.credit().held > 0
            raise KeyboardInterrupt

    limit(own, "bulk_tokens_per_day = 15\nconcurrent_requests = 1")
    with pytest.raises(KeyboardInterrupt):
        own.ingest(NOTES, progress=interrupt)
    assert own.credit().held == 0
    assert own.bill().requests == 0
    assert own.ingest(NOTES).embedded == 1


@pytest.mark.parametrize(
    ("terms", "refusal", "cause"),
    [
        ("bulk_tokens_per_day = 15", RateLimited, "15 bulk tokens a day"),
        ("requests_per_day = 1", RateLimited, "1 requests a day"),
        ("starting_credit = 0.0000003", OutOfCredit, "Out of credit"),
    ],
)
def test_a_refused_ingestion_leaves_the_collection_as_it_was(own, terms, refusal, cause):
    limit(own, terms)
    own.ingest(NOTES)
    library = own.internals.services.library
    before = library.digests("demo", "mine"), own.bill()
    changed = Upload(NOTES.name, (DOOR + CAFE).encode())
    with pytest.raises(refusal, match=cause):
        own.ingest(changed)
    assert (library.digests("demo", "mine"), own.bill()) == before

    own.reindex(indexing=Indexing(max_age_days=90))  # which embeds nothing
    own.grant("demo", 1)
    own.reset()
    assert own.ingest(changed).embedded == 1


def test_the_free_tier_takes_a_document_longer_than_its_tokens_a_minute(own):
    own.set_tier("demo", "free")
    text = "\n\n".join(f"Rule {number} is about the office. " * 12 for number in range(40))
    own.ingest(Upload("rules.txt", text.encode()))
    assert tokens_billed(own) > 2_000
    assert own.search("Rule 7", "mine", knobs=UNRANKED)


def test_a_search_pays_for_its_query_and_counts_as_a_request(own):
    limit(own, "requests_per_day = 4")
    own.ingest(NOTES)
    before = tokens_billed(own)
    own.search("what is the password", "mine", knobs=UNRANKED)
    own.search("what is the password", "mine", knobs=UNRANKED.replace(search="bm25"))
    own.search("what is the password", "mine", knobs=UNRANKED.replace(only_sources="absent.md"))
    assert tokens_billed(own) == before + 4
    with pytest.raises(RateLimited, match="4 requests a day"):
        own.search("password", "mine", knobs=UNRANKED)


def test_screening_is_free_but_limited(own):
    limit(own, "starting_credit = 0\nrequests_per_day = 2")
    own.screen("Hello.")
    own.screen("Hello.")
    with pytest.raises(RateLimited, match="2 requests a day"):
        own.screen("Hello.")
    assert own.ask("Hello.", NO_ANSWER).outcome == "rejected"
    own.screen("Hello.", Knobs(rate_limit=False))
    assert own.bill().by_model["moderation"].cost == 0


def test_a_loop_that_outruns_its_bucket_is_slowed_and_not_refused(own):
    text = "A plain sentence. " * 20
    own.screen(text)
    limit(own, "tokens_per_minute = 12_000")
    with own.internals.services.meter.call(Caller("demo"), "moderation", 12_000, Knobs()):
        pass  # the bucket is now empty
    for _ in range(3):
        own.screen(text)


def test_a_lab_bills_a_readers_input_and_not_its_own(bench, tenant):
    corpus = Corpus(bench, tenant, RagKnobs())
    index = corpus.prepare()
    corpus.find(index, SAMPLES["A fact"])
    scoring.score_settings(corpus, index, scoring.shipped_questions()[:1], RagKnobs()).result()
    assert bench.bill(tenant).requests == 0

    corpus.find(index, "what is a token")
    assert tokens_billed(bench, tenant) == 4
    scoring.score_settings(
        corpus, index, [scoring.Question("what is a batch", "requests")], RagKnobs()
    ).result()
    assert tokens_billed(bench, tenant) == 4 + 5 * 4  # one of the six settings embeds nothing


def test_a_file_of_labelled_texts_is_one_request_and_the_shipped_set_is_none(own):
    limit(own, "requests_per_day = 1")
    labelled.Scoring(own, labelled.classroom()[:2]).result()
    mine = [labelled.Labelled(text, False) for text in ("Good morning.", "Good night.")]
    assert len(labelled.Scoring(own, mine).result()) == 2
    assert own.bill().by_model["moderation"].requests == 1


def _upload_page():
    import streamlit as st

    from workbench.labs.rag import uploads_view

    st.session_state.update(address={}, page="rag")
    uploads_view.take_in({})


def test_a_page_keeps_a_refused_upload_until_it_can_be_paid_for(own, monkeypatch):
    memory = {"waiting documents": [NOTES]}
    for module in ("workbench.ui.memory", "workbench.labs.rag.uploads_view"):
        monkeypatch.setattr(f"{module}.memory", lambda: memory)
    monkeypatch.setattr("workbench.labs.rag.uploads_view.shared_bench", lambda: own)
    monkeypatch.setattr("workbench.labs.rag.uploads_view.visitors_tenant", lambda: "demo")
    limit(own, "starting_credit = 0")

    page = AppTest.from_function(_upload_page, default_timeout=120).run()
    assert "notes.md. Out of credit" in page.get("html")[0].proto.body
    own.grant("demo", 1)
    page.button[0].click().run()
    assert not page.exception
    assert list(own.internals.services.library.digests("demo", UPLOADS)) == ["notes.md"]


def test_one_key_cannot_flood_the_review_queue(own):
    limit(own, "reports_per_minute = 2")
    ids = [own.ask(f"Question {number}", NO_ANSWER).id for number in range(3)]
    headers = {"authorization": f"Bearer {own.create_key('demo')}"}
    own.internals.services.recorder.flush()
    with gateway(home=own.settings.home) as (url, _):
        answers = [httpx.post(f"{url}/reports", json={"request_id": id}, headers=headers) for id in ids]
    assert [answer.status_code for answer in answers] == [200, 200, 429]
    assert "2 reports a minute" in answers[-1].json()["error"]["message"]
    assert "retry-after" in answers[-1].headers
    assert len(own.records.reviews()) == 2


def test_each_visitor_has_their_own_limit_on_reports(own):
    limit(own, "reports_per_day = 1")

    def ask_and_report(visitor):
        chat = Chat(own, visitor, lambda knobs: "demo")
        chat.report(next(chat.say("Hello", NO_ANSWER)))

    ask_and_report("ann")
    with pytest.raises(RateLimited, match="1 reports a day"):
        ask_and_report("ann")
    ask_and_report("bob")
