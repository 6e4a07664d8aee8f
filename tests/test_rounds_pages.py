"""The coding round, the cards and a design review, in a real browser."""

import re

from browser import at_rest, click, expect, reload

from workbench.course.cards.card import TermCard
from workbench.course.cards.deck import deck
from workbench.judge.problems import problems
from workbench.labs import exercises


def test_the_coding_page_follows_a_terminals_checks_and_keeps_its_clock(visit, second_visitor, tmp_path):
    page = visit("coding?problem=ledger", ready="Start the clock")
    assert not page.locator("textarea, input[type=file]").count()  # no way to send code
    page.get_by_role("button", name="Start the clock").dblclick()
    reload(page, "of 35 minutes")

    right = problems()["ledger"].source("solution")
    (mine := tmp_path / "mine.py").write_text(right.replace("self._seen_ids.add(id)", "pass"))
    exercises.check("ledger", mine)
    expect(page.get_by_text("4 of 6 stages pass")).to_be_visible()
    expect(page.get_by_text("The network delivers some events twice")).to_be_visible()
    second_visitor("coding?problem=ledger", "Start the clock")

    mine.write_text(right)
    exercises.check("ledger", mine)
    expect(page.get_by_text("of 35 minutes, stopped")).to_be_visible()
    exercises.check("ledger", object)
    expect(page.get_by_text("0 of 6 stages pass")).to_be_visible()
    expect(page.get_by_text("of 35 minutes, stopped")).to_be_visible()


def test_a_card_is_marked_once_survives_a_reload_and_can_be_overruled(visit, second_visitor):
    first, second = [entry.card for entry in deck().values() if entry.lesson == "kv-cache"][:2]
    assert isinstance(first, TermCard)
    page = visit("cards?topic=kv-cache", ready=first.ask)
    page.get_by_label("Your answer").fill("<b>a buffer</b>")
    page.get_by_role("button", name="Check").dblclick()
    reload(page, "Not this time.")
    expect(page.locator(".wb-quote")).to_have_text("<b>a buffer</b>")
    expect(page.get_by_text("It comes back tomorrow")).to_be_visible()
    page.get_by_role("button", name="I was right").dblclick()
    expect(page.get_by_text(second.ask)).to_be_visible()
    expect(page.get_by_text(re.compile(r"^1 of \d+ cards today"))).to_be_visible()
    second_visitor("cards?topic=kv-cache", first.ask)


def test_a_design_review_hides_its_faults_until_it_ends(visit, second_visitor):
    page = visit("interview?question=04-inference-batching&mode=design-review", ready="The interviewer:")
    click(page, "Design review")
    expect(page.get_by_text("This design has 3 faults.")).to_be_visible()
    at_rest(page)  # or a redraw would close the list
    page.get_by_label("Fault 1: what is wrong?").click()
    page.get_by_role("option", name="A box is missing").click()
    at_rest(page)
    reload(page, "This design has 3 faults.")
    expect(page.get_by_label("Fault 1: what is wrong?")).to_have_value("A box is missing")
    second_visitor(page.url.rpartition("/")[2], "That attempt is not here.")

    click(page, "Run it")
    expect(page.get_by_text("Not met:").first).to_be_visible()
    click(page, "Show the faults")
    expect(page.get_by_text("Your mark is 0%.")).to_be_visible()
    expect(page.get_by_text("not fixed")).to_have_count(3)
