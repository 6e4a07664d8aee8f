"""With the API's `n`, each choice is treated as a request with one choice would be."""

import pytest
from support import BARE

from workbench import Decision, Stage, Workbench
from workbench.core.conversation import Message
from workbench.core.trace import Token
from workbench.pipeline.request import Caller, Options, Request

PASS = Decision("passed", "Fine.")


class Early(Stage):
    name = "early"

    def __init__(self, work):
        self._work = work

    def run(self, request):
        return self._work(request) or PASS


class Late(Stage):
    """Replaces each answer with what `describe` makes of its request, once the model has finished."""

    name = "late"
    before = "settle"
    reads_answer = True

    def __init__(self, describe):
        self._describe = describe

    def run(self, request):
        return self._replace(request, request.answer)

    def _replace(self, request, pieces):
        yield self._describe(request, "".join(pieces))
        return PASS


@pytest.fixture
def three_answers(upstream, tmp_path):
    def three_answers(*stages):
        events = []
        request = Request(
            "Hello", BARE.replace(max_tokens=2), Caller("demo"), events.append, Options(choices=3)
        )
        with Workbench(home=tmp_path, stages=stages, **upstream.settings) as bench:
            bench.instruments.submit(request).join(20)
        assert not any(choice.ended for choice in request.choices)
        tokens = [event for event in events if isinstance(event, Token)]
        return ["".join(token.text for token in tokens if token.choice == number) for number in range(3)]

    return three_answers


def test_every_choice_has_the_notes_and_the_decisions_of_earlier_stages(three_answers):
    def leave_a_note(request):
        request.language = "Welsh"

    def describe(request, text):
        return f"{request.language}, {request.trace.stages['early'].decision.label}"

    assert three_answers(Early(leave_a_note), Late(describe)) == ["Welsh, passed"] * 3


def test_what_one_choice_adds_to_a_list_does_not_reach_another(three_answers):
    def leave_a_note(request):
        request.seen = ["the prompt"]

    def describe(request, text):
        request.seen.append(text)
        request.messages.append(Message("assistant", text))
        return f"{len(request.seen)} seen, {len(request.messages)} messages"

    assert three_answers(Early(leave_a_note), Late(describe)) == ["2 seen, 2 messages"] * 3


def whole(request):
    return Decision("known", "A FAQ.", answer="at nine")


def streamed(request):
    yield from ("at ", "nine")
    return PASS


@pytest.mark.parametrize("answer", [whole, streamed])
def test_every_choice_gets_the_answer_that_a_stage_gave(three_answers, upstream, answer):
    assert three_answers(Early(answer), Late(lambda request, text: text.upper())) == ["AT NINE"] * 3
    assert upstream.calls == []
