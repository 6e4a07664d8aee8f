"""The interviewer: what it asks after each kind of answer, and what it makes of a candidate's own words."""

import random

import pytest

from workbench.core.resources import DATA
from workbench.course.interview import conversation
from workbench.course.interview.assessment import first_fixes, level_of
from workbench.course.interview.catalogue import read_walkthrough
from workbench.course.interview.design import Task
from workbench.course.interview.estimates import check_guess
from workbench.course.interview.examining import examine
from workbench.course.interview.exchange import Finding, Heard
from workbench.course.interview.interview import DESIGN_STEPS, Interview, new_attempt
from workbench.course.interview.listening import listen, points_listened_for, unmarked
from workbench.course.interview.matching import facts_asked_for, part_named
from workbench.course.interview.report import report
from workbench.course.interview.speech import read_aloud, transcript_of
from workbench.course.interview.standings import standings, traps_taken
from workbench.course.interview.working import figure_in
from workbench.sim.estimator.sheet import Line

CHAT = (DATA / "walkthroughs" / "01-streaming-chat.toml").read_text("utf-8")
TRAINING = (DATA / "walkthroughs" / "11-distributed-training.toml").read_text("utf-8")


def begin(step=None, mode="review", source=CHAT):
    attempt = new_attempt("question", source, mode, 45, step)
    interview = Interview(attempt, attempt.started_at)
    conversation.carry_on(interview, attempt.at_step)
    return interview


def reply(interview, text, hearing):
    """Answer the waiting question, and give the next one. `hearing` stands for the marker, or calls it."""
    step = interview.attempt.at_step
    waiting = conversation.waiting_in(interview, step)
    conversation.say(interview, waiting.topic, text, len(conversation.answers_on(interview, waiting.topic)))
    conversation.hear(interview, waiting, hearing(waiting))
    conversation.carry_on(interview, step)
    return conversation.waiting_in(interview, step)


def finding(verdict, *points):
    findings = [Finding(point=point, verdict=verdict, quote="my words") for point in points]
    return lambda exchange: Heard(findings=findings)


def really(bench, interview):
    return lambda exchange: listen(bench, interview, exchange)


NOTHING = finding("missing")


def test_a_missed_point_gets_a_nudge_then_why_then_what_if_and_earns_less_at_each():
    credits = []
    for rungs in range(4):
        interview = begin("api")
        text, point = next(iter(interview.walkthrough.api.points.items()))
        asked = [reply(interview, "Hmm.", NOTHING) for _ in range(rungs)]
        reply(interview, "I see it.", finding("made", text))
        credits.append(standings(interview.attempt, interview.topic("api"))[0].credit)
    assert [one.move for one in asked] == ["nudge", "why", "what_if"]
    assert (asked[0].question, asked[2].question) == (point.nudge, point.what_if)
    assert text in asked[1].question and credits == [1, 0.75, 0.5, 0.25]
    assert interview.is_revealed("api")


def test_a_strong_answer_earns_the_harder_question_and_then_the_step_ends():
    interview = begin("api")
    api = interview.walkthrough.api
    assert api.harder.ask in reply(interview, "All of it.", finding("made", *api.points)).question
    assert reply(interview, "No idea.", NOTHING) is None and interview.marks == {"api": 1}


def test_a_contradiction_is_quoted_back_and_a_rash_promise_costs_once_it_is_stood_by():
    interview = begin("requirements")
    topic = interview.topic("requirements")
    point, trap = next(iter(topic.points)), next(iter(topic.traps))
    mistake = reply(interview, "Wrong.", finding("contradicted", point))
    assert (mistake.move, mistake.about) == ("contradiction", point) and "“my words”" in mistake.question
    assert reply(interview, "Rash.", finding("unsure", trap)).move == "overpromise"
    assert not traps_taken(interview.attempt, topic)
    reply(interview, "I stand by it.", finding("made", trap))
    assert traps_taken(interview.attempt, topic)


def test_a_mock_that_is_behind_its_clock_asks_no_follow_up():
    interview = begin(mode="mock")
    interview.answer("clarify")
    interview.go_to("requirements")
    conversation.carry_on(interview, "requirements")
    late = Interview(interview.attempt, interview.attempt.started_at + 20 * 60)
    assert reply(late, "Hmm.", NOTHING) is None and late.attempt.at_step == "estimate"


def test_a_figure_that_is_off_gets_one_more_try(bench):
    interview = begin("estimate")
    first, second, *_ = (interview.known.line(name).value for name in interview.walkthrough.estimate.ask)
    hearing = really(bench, interview)
    assert "too high" in reply(interview, f"I make it about {10 * first:,.0f}, I think", hearing).question
    assert reply(interview, f"Sorry, so {first:.0f} per second", hearing).move == "question"
    assert reply(interview, "quite a lot", hearing).move == "figure_unread"
    reply(interview, f"{second:.0f}", hearing)
    interview.answer("estimate")
    assert interview.marks["estimate"] == pytest.approx(1.75 / len(interview.estimates))


def at_the_estimate_of_a_mock():
    interview = begin(mode="mock")
    for step in ("clarify", "requirements"):
        interview.answer(step)
    interview.go_to("estimate")
    conversation.carry_on(interview, "estimate")
    return interview, interview.topics("estimate")[0]


def test_a_figure_stays_right_when_a_fact_is_asked_for_afterwards(bench):
    interview, topic = at_the_estimate_of_a_mock()
    given = interview.known.line(topic.name).value
    reply(interview, f"{given:.0f}", really(bench, interview))

    conversation.say(interview, "clarify", "How many daily users are there?", 0)
    asked = conversation.unheard(interview)
    conversation.hear(interview, asked, listen(bench, interview, asked))
    assert interview.known.line(topic.name).value > 2 * given
    assert interview.estimate_of(topic.name).mark == 1


def test_a_misread_figure_can_be_overruled_and_a_teacher_sees_the_mark_without_that(bench):
    interview, topic = at_the_estimate_of_a_mock()
    reply(interview, "That is 1 per second", really(bench, interview))
    interview.finish()
    assert interview.marks["estimate"] == 0
    interview.rule(topic.key, topic.name, True)
    assert interview.marks["estimate"] > 0 and interview.mark_without_rulings("estimate") == 0
    interview.rule(topic.key, topic.name, False)
    assert interview.marks["estimate"] == 0


@pytest.mark.parametrize(
    ("answer", "unit", "value"),
    [
        ("20M x 8 = 160M a day, 8% in the peak hour, / 3600 = about 3,500 rps", "requests/s", 3500),
        ("roughly 3.5k QPS at peak", "requests/s", 3500),
        ("around 3500 per second over 2 regions", "requests/s", 3500),
        ("so 3-4k requests a second I think", "requests/s", 3500),
        ("The answer is 3500. That assumes 8% in the peak hour.", "requests/s", 3500),
        ("3500, because 160M times 8% over 3600", "requests/s", 3500),
        ("2 kB each so about 320 GB a day, before 3 copies", "B", 320e9),
        ("$5k a day, at $3 per hour", "$", 5000),
        ("I'd say 1,800 H100s (2 per replica)", "", 1800),
        ("900 replicas of 2, so 1,800, give or take.", "", 1800),
        ("it is 4 x 10^23 in all", "FLOPs", 4e23),
        ("3750 rps / (32/4.36 each) / 0.7 = 730 replicas, so 1,460 GPUs with 2 each", "", 1460),
        ("1500 rps over, since capacity is 2250", "requests/s", 1500),
        ("Since the peak share is 8%, the rate is 3500", "requests/s", 3500),
        ("7000 rps / 2", "requests/s", None),
        ("160 million * 0.08 / 3600", "requests/s", None),
        ("that gives 12.8M per hour or so", "requests/s", None),
        ("about 18 ms", "requests/s", None),
    ],
)
def test_the_result_is_found_in_an_answer_that_shows_its_working(answer, unit, value):
    line = Line("Figure", "", 1, unit, is_daily=unit in ("B", "$"), counts_gpus=True)
    assert check_guess(figure_in(answer, line), line).guess == (value and pytest.approx(value))


def test_a_second_click_says_nothing_twice_and_a_second_tabs_answer_is_kept():
    interview = begin("api")
    for text in ("Mine.", "Mine.", "", "From the other tab."):
        conversation.say(interview, "api", text, 0)
    assert conversation.answers_on(interview, "api") == ["Mine.", "From the other tab."]


def test_a_mock_can_be_revised_until_it_ends_and_what_is_in_the_box_counts():
    interview = begin("api", "mock")
    first, second, *others = interview.walkthrough.api.points
    reply(interview, "", NOTHING)
    assert "api" in interview.attempt.answered_at and not interview.is_revealed("api")
    conversation.say(interview, "api", "One more thing.", 1)
    conversation.hear(interview, conversation.unheard(interview), finding("made", first)(None))
    interview.write("api", "Half a sent")
    conversation.hand_in(interview, ["api"])
    conversation.hear(interview, conversation.unheard(interview), finding("made", second)(None))
    interview.finish()
    conversation.say(interview, "api", "Too late.", 3)
    assert interview.marks == {"api": 2 / (2 + len(others))}
    assert interview.notes_on("api") == ("", ["Too late."])


def test_an_unsure_mark_earns_nothing_until_it_is_settled_and_any_mark_can_be_overruled():
    interview = begin("api")
    first, second, *others = interview.walkthrough.api.points
    reply(interview, "Unmarked.", lambda exchange: unmarked(interview, exchange))
    assert interview.to_mark == ["api"] and interview.score is None
    interview.rule("api", first, True)
    interview.rule("api", second, True)
    interview.rule("api", first, False)
    assert interview.marks == {"api": 1 / (2 + len(others))}
    assert "Unsure; you ruled made" in report(interview)


@pytest.mark.parametrize("seed", range(8))
def test_any_conversation_ends_with_one_question_at_a_time_and_never_repeats_one(seed):
    chance = random.Random(seed)
    interview = begin(mode="mock", source=TRAINING)

    def hearing(exchange):
        verdicts = ("made", "missing", "contradicted", "unsure")
        points = points_listened_for(interview, exchange)
        findings = [Finding(point=point, verdict=chance.choice(verdicts), quote="q") for point in points]
        return Heard(findings=findings, flaw=chance.choice(("", "", "bluff", "nonsense")), figure="7")

    for step in interview.attempt.steps:
        interview.go_to(step)
        conversation.carry_on(interview, step)
        while step not in DESIGN_STEPS and conversation.waiting_in(interview, step):
            assert sum(one.answer is None for one in interview.attempt.exchanges_in(step)) == 1
            reply(interview, chance.choice(("", *["Words."] * 5)), hearing)
        interview.answer(step)
    interview.finish()
    asked = [(one.topic, one.move, one.about) for one in interview.attempt.transcript if one.move != "more"]
    assert len(asked) == len(set(asked)) and all(0 <= mark <= 1 for mark in interview.marks.values())
    assert len(first_fixes(interview)) == 3 and "{training" not in report(interview)


def test_a_level_needs_depth_and_not_just_a_score():
    def level(**marks):
        interview = begin(mode="mock", source=TRAINING)
        interview.finish()
        interview.attempt.marks = dict.fromkeys(interview.attempt.steps, marks.pop("rest")) | marks
        return level_of(interview)

    assert level(rest=0.2) == "Not yet mid-level"
    assert level(rest=1, deep_dives=0.1) == "Mid-level"
    assert level(rest=0.3, architecture=0.9, deep_dives=0.9, twist=0.9) == "Senior"
    assert level(rest=1) == "Senior"  # no harder question was answered


def run(interview, diagram):
    interview.redesign("architecture", lambda _: diagram)
    faults = examine(interview.task("architecture"), diagram).result()
    conversation.question_drawing(interview, "architecture", faults)
    return conversation.waiting_in(interview, "architecture")


@pytest.mark.slow
def test_a_drawing_is_asked_about_its_own_failure_and_a_sound_one_gets_the_harder_question():
    interview = begin("architecture")
    task = interview.task("architecture")
    pool = next(box for box in task.reference.boxes if box.part == "pool")
    store = next(box for box in task.reference.boxes if box.part.startswith("Conversation store"))
    assert "cannot run" in run(interview, task.reference.model_copy(update={"arrows": []})).question
    assert (
        "trouble is at “GPU pool"
        in run(interview, task.reference.with_setting(pool.id, "replicas", 2)).question
    )
    outage = run(interview, task.reference.with_setting(store.id, "standby", False)).question
    assert outage.startswith(f"Your “{store.part}” died, and ") and "% of requests" in outage
    assert run(interview, task.reference).move == "harder"


def test_a_scrap_of_a_longer_question_is_not_given_an_unrelated_fact(models):
    said = "On the billing side, who is allowed to read someone's chats, and how many come back?"
    asked = facts_asked_for(said, read_walkthrough(CHAT).clarify, models.embedder)
    assert list(asked.facts) == ["Who may see a conversation?"]


def test_a_question_that_gets_no_fact_is_not_passed_over_in_silence_among_others(bench):
    interview = begin("clarify")
    said = "Thanks for that. How big is our user base, and is it raining in Lima?"
    reply(interview, said, really(bench, interview))
    told, untold = interview.attempt.transcript[0].reply.split("\n\n")
    assert "How many people use it" in told
    assert untold.startswith("“is it raining in Lima?” I have nothing on that.")


def test_questions_and_boxes_are_matched_from_the_candidates_own_words(models):
    walkthrough = read_walkthrough(CHAT)
    said = "how big is our user base, and who is allowed to read someone's chats? Is it raining in Lima?"
    asked = facts_asked_for(said, walkthrough.clarify, models.embedder)
    assert list(asked.facts) == ["How many people use it, and how often?", "Who may see a conversation?"]
    task = Task(walkthrough, "architecture")
    names = ("content safety filter", "inference cluster", "bananas")
    assert [part_named(name, task, models.embedder) for name in names] == ["Moderation", "pool", None]


@pytest.mark.parametrize(
    ("answer", "move"),
    [
        ("Use a blockchain and bananas", "nonsense"),
        ("REST, SSE, idempotency, pagination, cursors, streaming", "bluff"),
        ("I don't know, sorry.", "nudge"),
    ],
)
def test_nonsense_and_a_list_of_terms_are_challenged_but_an_honest_blank_is_helped(bench, answer, move):
    interview = begin("api")
    assert reply(interview, answer, really(bench, interview)).move == move
    assert not any(standing.credit for standing in standings(interview.attempt, interview.topic("api")))


def test_a_point_in_the_candidates_own_words_is_credited_with_its_quote(bench):
    interview = begin("api")
    said = "Every send carries an idempotency key, so a retry never creates a second message."
    reply(interview, f"It is plain HTTPS. {said}", really(bench, interview))
    made = [one for one in standings(interview.attempt, interview.topic("api")) if one.credit]
    assert any("idempoten" in one.point and "idempotency key" in one.quote for one in made)


@pytest.mark.parametrize(
    ("revision", "still_stands"),
    [
        ("I take back what I said. We can't promise the whole answer in two seconds.", False),
        ("Users should also be able to stop an answer part-way.", True),
    ],
)
def test_a_rash_promise_that_was_stood_by_can_be_withdrawn_in_a_revision(bench, revision, still_stands):
    interview = begin(mode="mock")
    interview.answer("clarify")
    interview.go_to("requirements")
    conversation.carry_on(interview, "requirements")
    topic = interview.topic("requirements")
    trap = next(text for text in topic.traps if "two seconds" in text)
    reply(interview, "Rash.", finding("unsure", trap))
    reply(interview, "I stand by it.", finding("made", trap))
    reply(interview, "", NOTHING)

    conversation.say(interview, topic.key, revision, len(conversation.answers_on(interview, topic.key)))
    said = conversation.unheard(interview)
    conversation.hear(interview, said, listen(bench, interview, said))
    assert bool(traps_taken(interview.attempt, topic)) == still_stands


@pytest.mark.slow
def test_what_the_interviewer_says_aloud_can_be_written_down_again(bench):
    pytest.importorskip("piper")
    sound = read_aloud(bench, "demo", "How many people use it every day?")
    assert "how many people" in transcript_of(bench, "demo", sound).lower()


@pytest.mark.slow
def test_the_settings_that_a_report_recommends_include_the_small_pool_that_they_need():
    source = (DATA / "walkthroughs" / "06-overload.toml").read_text("utf-8")
    interview = begin("architecture", source=source)
    task = interview.task("architecture")
    interview.redesign("architecture", lambda was: task.drawing_of(task.wanted, task.settings))
    interview.run("architecture")
    interview.finish()
    advice = " ".join(fix.why for fix in first_fixes(interview))
    assert "“GPU pool (vLLM)” work" in advice and "“Small-model pool” work" in advice
