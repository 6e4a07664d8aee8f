import contextlib
import functools
import os
import subprocess
import sys
import threading
import time
from datetime import datetime
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
import sqlalchemy as sa
from support import labels

from workbench import Indexing, InvalidInput, Knobs
from workbench.core.conversation import Passage
from workbench.rag.sources import Upload
from workbench.rag.support import check
from workbench.store import schema

NOTES = "# Office\n\n## Wifi\n\nThe wifi password is marmalade.\n\n## Café\n\nThe café closes at four.\n"


@pytest.mark.parametrize(
    ("question", "source"),
    [
        ("How does a token bucket refill?", "rate-limiting.md"),
        ("What does a draft model do?", "speculative-decoding.md"),
        ("How does HNSW find neighbours?", "vector-indexes.md"),
    ],
)
def test_the_handbook_is_searchable(bench, question, source):
    hits = bench.search(question, k=3)
    assert hits[0].source == source
    assert [hit.score for hit in hits] == sorted((hit.score for hit in hits), reverse=True)


def test_with_nothing_relevant_the_reply_says_so_or_declines(bench, tenant):
    unaided = bench.ask("Who painted the Mona Lisa?", Knobs(max_tokens=4), tenant=tenant)
    assert (unaided.outcome, unaided.citations) == ("generated", ()) and "No source" in unaided.note
    declined = bench.ask("Who painted the Mona Lisa?", Knobs(require_source=True), tenant=tenant)
    assert (declined.outcome, declined.cost) == ("rejected", 0) and "No source" in declined.text


def test_a_document_is_cited_updated_and_forgotten_and_the_cache_follows(bench, tenant, tmp_path):
    path = tmp_path / "notes.md"
    knobs = Knobs(collection="mine", max_tokens=16, top_k=1)

    def ask():
        return bench.ask("What is the wifi password?", knobs, tenant=tenant)

    path.write_text(NOTES, "utf-8")
    assert bench.ingest(path, "mine", tenant=tenant).passages == 2
    assert "marmalade" in ask().text and ask().citations[0].label == "notes.md, Wifi"
    with pytest.raises(InvalidInput, match="no collection"):
        bench.search("wifi", "mine", tenant=f"not {tenant}")

    path.write_text(NOTES.replace("marmalade", "porridge"), "utf-8")
    bench.ingest(path, "mine", tenant=tenant)
    assert "porridge" in ask().text
    assert len(bench.search("wifi", "mine", k=50, tenant=tenant)) == 2

    path.unlink()
    bench.forget("notes.md", "mine", tenant=tenant)
    assert bench.search("wifi", "mine", tenant=tenant) == []
    assert labels(ask())["retrieve"] == "no source"


def test_files_with_one_name_do_not_replace_each_other(bench, tenant, tmp_path):
    for folder in ("a", "b"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "notes.txt").write_text(f"Folder {folder}.")
        bench.ingest(tmp_path / folder / "notes.txt", tenant=tenant)
    with pytest.raises(InvalidInput, match="Several documents"):
        bench.forget("notes.txt", tenant=tenant)
    bench.forget(tmp_path / "a" / "notes.txt", tenant=tenant)
    assert [hit.text for hit in bench.search("folder", "mine", tenant=tenant)] == ["Folder b."]


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "docs").mkdir()
    for name, text in {
        "office.md": NOTES,
        "otters.txt": "Otters hold hands.",
        "parts.txt": "Order XK-4471.",
    }.items():
        (folder / name).write_text(text, "utf-8")
    return folder


def sources(bench, tenant, **knobs):
    return {hit.source for hit in bench.search("anything", "mine", 50, tenant=tenant, knobs=Knobs(**knobs))}


def test_a_bad_file_is_named_and_the_rest_of_its_folder_goes_in(bench, tenant, folder):
    (folder / "torn.pdf").write_bytes(b"%PDF-1.")
    with pytest.warns(UserWarning, match="torn.pdf is damaged"):
        report = bench.ingest(folder, tenant=tenant)
    assert len(report.problems) == 1 and sources(bench, tenant) == {"office.md", "otters.txt", "parts.txt"}


def test_reindexing_embeds_only_what_changed_and_nothing_deleted_comes_back(bench, tenant, folder):
    bench.ingest(folder, tenant=tenant)
    bench.forget("otters.txt", tenant=tenant)
    (folder / "parts.txt").unlink()
    (folder / "office.md").write_text(NOTES.replace("four", "five"), "utf-8")
    (folder / "new.txt").write_text("A new note.")

    report = bench.reindex(tenant=tenant)
    assert (report.documents, report.removed, report.passages, report.embedded) == (2, 1, 3, 2)
    assert sources(bench, tenant) == {"office.md", "new.txt"} and bench.reindex(tenant=tenant).unchanged == 2
    folder.rename(folder.with_name("unplugged"))
    with pytest.warns(UserWarning, match="is missing"):
        assert bench.reindex(tenant=tenant).removed == 0


def test_a_folder_is_watched_until_it_is_forgotten_even_when_it_is_empty(bench, tenant, folder):
    bench.ingest(folder, tenant=tenant)
    (folder / "otters.txt").unlink()
    assert bench.ingest(folder, tenant=tenant).removed == 1
    (folder / "office.md").unlink()
    (folder / "parts.txt").write_text("")
    assert bench.reindex(tenant=tenant).removed == 2
    (folder / "parts.txt").write_text("Back in stock.")
    assert bench.reindex(tenant=tenant).documents == 1
    bench.forget(folder, tenant=tenant)
    (folder / "new.txt").write_text("A new note.")
    assert bench.reindex(tenant=tenant).documents == 0 and not sources(bench, tenant)


def test_what_is_deleted_during_an_ingest_stays_deleted(bench, tenant, folder):
    def during(delete):
        (folder / "parts.txt").write_text(f"Order {time.time()}.")
        return lambda doing, share: doing.startswith("Embedding parts") and delete()

    bench.ingest(folder, tenant=tenant)
    bench.reindex(tenant=tenant, progress=during(lambda: bench.forget("parts.txt", tenant=tenant)))
    assert sources(bench, tenant) == {"office.md", "otters.txt"}
    with pytest.raises(InvalidInput, match="was deleted"):
        bench.ingest(folder, tenant=tenant, progress=during(lambda: bench.records.delete_tenant(tenant)))
    assert bench.internals.services.library.names(tenant) == []


@pytest.mark.parametrize("path", ["", None, "~nobody-at-all/a.txt", "x" * 5_000, "a\0.txt"], ids=range(5))
def test_a_bad_path_is_refused_and_loses_nothing(bench, tenant, folder, monkeypatch, path):
    monkeypatch.chdir(folder)
    bench.ingest(folder, tenant=tenant)
    for call in (bench.ingest, bench.forget):
        with pytest.raises(InvalidInput):
            call(path, tenant=tenant)
    assert len(sources(bench, tenant)) == 3


def test_two_uploads_with_one_name_are_reported(bench, tenant):
    with pytest.warns(UserWarning, match="Two uploads are named a.txt"):
        bench.ingest([Upload("a.txt", b"One."), Upload("a.txt", b"Two.")], tenant=tenant)


def test_a_subfolder_that_cannot_be_listed_keeps_its_documents(bench, tenant, tmp_path, monkeypatch):
    def scandir(path, usual=os.scandir):
        if os.fspath(path) == os.fspath(locked):
            raise PermissionError(13, "Denied", path)  # a file's mode would not stop root
        return usual(path)

    locked = tmp_path / "locked"
    (locked / "inner").mkdir(parents=True)
    (locked / "inner" / "plan.txt").write_text("The plan is to wait.")
    (tmp_path / "gone.txt").write_text("This will be deleted.")
    bench.ingest(tmp_path, tenant=tenant)
    (tmp_path / "gone.txt").unlink()
    monkeypatch.setattr(os, "scandir", scandir)
    with pytest.warns(UserWarning, match="plan.txt cannot be read|^locked was left out"):
        bench.reindex(tenant=tenant)
    assert sources(bench, tenant) == {"locked/inner/plan.txt"}


def test_documents_stay_in_search_unless_their_collection_is_given_an_age_limit(bench, tenant, folder):
    knobs = Knobs(collection="mine", max_tokens=4, model="small")
    bench.ingest(folder, tenant=tenant)
    assert bench.ask("What is the wifi password?", knobs, tenant=tenant).citations
    with bench.internals.services.database.write() as connection:
        mine = sa.select(schema.collections.c.id).filter_by(tenant=tenant).scalar_subquery()
        aged = schema.documents.update().filter_by(collection_id=mine)
        connection.execute(aged.values(indexed_at=time.time() - 3_650 * 86_400))
    bench.internals.services.library.forget_indexes(tenant)
    assert len(sources(bench, tenant)) == 3

    bench.ingest(Upload("brief.txt", b"Brief."), tenant=tenant, indexing=Indexing(max_age_days=30))
    bench.forget("brief.txt", tenant=tenant)
    reply = bench.ask("What is the wifi password?", knobs, tenant=tenant)
    assert not reply.citations and "3 stale documents" in reply.note and not sources(bench, tenant)
    bench.ingest(folder / "parts.txt", tenant=tenant)
    assert sources(bench, tenant) == {"parts.txt"}
    bench.ingest(folder / "parts.txt", tenant=tenant, indexing=Indexing(max_age_days=0))
    assert len(sources(bench, tenant)) == 3


def test_a_crash_in_mid_ingest_leaves_the_collection_as_it_was(bench, tenant, folder):
    bench.ingest(folder / "parts.txt", tenant=tenant)
    script = (
        "import os, sys, sqlalchemy as sa, workbench\n"
        "bench, inserts = workbench.Workbench(), []\n"
        "@sa.event.listens_for(sa.Engine, 'after_cursor_execute')\n"
        "def die(connection, cursor, statement, *_):\n"
        "    inserts.extend([1] * statement.startswith('INSERT INTO passages'))\n"
        "    len(inserts) == 2 and os._exit(9)\n"
        "bench.ingest(sys.argv[1], tenant=sys.argv[2])"
    )
    assert subprocess.run([sys.executable, "-c", script, folder, tenant]).returncode == 9
    assert sources(bench, tenant) == {"parts.txt"}


def test_a_web_address_is_ingested_and_dropped_when_it_is_gone(bench, tenant, tmp_path):
    (tmp_path / "page.html").write_text("<title>Birds</title><p>Wrens are small.")
    handler = functools.partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        bench.ingest(url := f"http://127.0.0.1:{server.server_port}/page.html", tenant=tenant)
        (hit,) = bench.search("wrens", "mine", tenant=tenant)
        assert (hit.source, hit.title, hit.text) == (url, "Birds", "Wrens are small.")
        (tmp_path / "page.html").unlink()
        assert bench.reindex(tenant=tenant).removed == 1
        server.shutdown()


def test_new_chunking_recuts_the_collection_and_warns_past_the_embedders_window(bench, tenant, tmp_path):
    (tmp_path / "long.txt").write_text(" ".join(f"Sentence {n} is here." for n in range(200)))
    assert bench.ingest(tmp_path / "long.txt", tenant=tenant).passages > 4
    with pytest.warns(UserWarning, match="longer than the 254 tokens"):
        assert bench.reindex(tenant=tenant, indexing=Indexing(chunk_tokens=2048)).passages == 1
    with pytest.raises(InvalidInput, match="must be below chunk_tokens"):
        Indexing(chunk_tokens=64, overlap_tokens=64)


@pytest.mark.parametrize("index", ["flat", "hnsw", "ivf-pq"])
def test_filters_apply_inside_every_index(bench, index):
    knobs = Knobs(index=index, search="dense", only_sources=["SAMPLING*"])
    hits = bench.search("How does temperature work?", k=3, knobs=knobs)
    assert hits and {hit.source for hit in hits} == {"sampling.md"}


def test_documents_are_filtered_by_date(bench, tenant, folder):
    os.utime(folder / "otters.txt", (stamp := datetime(2020, 6, 15, 12).timestamp(), stamp))
    bench.ingest(folder, tenant=tenant)
    assert sources(bench, tenant, dated_until="2020") == {"otters.txt"}
    assert sources(bench, tenant, dated_from="2020-06-16") == {"office.md", "parts.txt"}


def test_keywords_find_a_code_and_a_copy_is_dropped_but_not_a_new_figure(bench, tenant, tmp_path):
    text = (
        "The spare valve for the north boiler has the code {} and is kept in the red cabinet by the stairs."
    )
    for name, code in (("a", "QZ-7731"), ("copy", "QZ-7731"), ("b", "QZ-7713")):
        (tmp_path / f"{name}.txt").write_text(text.format(code))
    bench.ingest(tmp_path, tenant=tenant)
    hits = bench.search("QZ-7713", "mine", 9, tenant=tenant, knobs=Knobs(rerank="never"))
    assert len(hits) == 2 and hits[0].source == "b.txt"
    assert len(bench.search("QZ-7713", "mine", 9, tenant=tenant, knobs=Knobs(drop_duplicates=False))) == 3


@pytest.mark.parametrize("other", ["may not park", "must park"])
def test_a_rule_with_one_word_changed_is_no_duplicate(bench, tenant, other):
    text = (
        "During the works on the north wing, visitors {} in the yard behind the old library and the canteen."
    )
    files = [Upload(f"{n}.txt", text.format(words).encode()) for n, words in enumerate(("may park", other))]
    bench.ingest(files, tenant=tenant)
    assert len(bench.search(f"visitors {other}", "mine", tenant=tenant)) == 2


def test_the_token_budget_bounds_the_passages(bench, tenant):
    knobs = Knobs(top_k=8, min_relevance=0, max_tokens=1, model="small")
    replies = (
        bench.ask("What is a KV cache?", knobs.replace(passage_budget=n), tenant=tenant) for n in (32, 4096)
    )
    assert [len(reply.citations) for reply in replies] == [1, 8]


def test_each_sentence_is_checked_against_the_passages(models):
    passages = [
        Passage("Wrens are small.", "a", "", 0),
        Passage("The bridge was designed by Ada Roe. It opened in 1932. Tolls ended later.", "b", "", 0),
    ]
    answer = "Ada Roe designed the bridge. It opened in 1923. The bridge is painted green. In 1932."
    claims = check(answer, passages, models.verifier)
    assert [claim.citation for claim in claims] == [2, None, None, 2]
    assert claims[0].quote == "The bridge was designed by Ada Roe."


@pytest.mark.parametrize(
    ("passage", "answer"),
    [("The fee is 2.5 euros.", "The fee is 5.2 euros."), ("No dogs are allowed.", "Dogs are allowed.")],
)
def test_shared_words_are_not_support(models, passage, answer):
    assert not check(answer, [Passage(passage, "a", "", 0)], models.verifier)[0].supported


def test_a_reply_carries_its_support(bench, tenant):
    reply = bench.ask("What is a KV cache?", Knobs(model="small"), tenant=tenant)
    claim = reply.support[0]
    assert claim.supported and claim.quote in reply.citations[claim.citation - 1].text


@pytest.mark.parametrize("is_stopped", [False, True])
def test_a_long_document_is_found_by_its_words_before_it_is_embedded(bench, is_stopped):
    text = "".join(f"# Part {n}\n\nThe spare part zx{n}q is kept on shelf {n}.\n\n" for n in range(80))
    name = f"arriving-{is_stopped}"
    found = []
    bench.ingest(Upload("office.md", NOTES.encode()), name)

    def search_meanwhile(doing, share):
        if doing.startswith("Embedding") and not found:
            found.extend(bench.search(query, name, 1)[0].text for query in ("zx57q", "wifi password"))
            if is_stopped:
                raise KeyboardInterrupt

    with contextlib.suppress(KeyboardInterrupt):
        bench.ingest(Upload("parts.md", text.encode()), name, progress=search_meanwhile)
    assert "zx57q" in found[0] and "marmalade" in found[1]
    assert ("zx57q" in bench.search("zx57q", name, 1)[0].text) != is_stopped
