"""The agent's loop, with a scripted server for its model; its tools; and what the labs conclude."""

import sys
import threading

import pytest
from support import BARE
from test_tools import calls

from workbench import Workbench, WorkbenchError
from workbench.agents.knobs import AgentKnobs
from workbench.agents.mcp_client import mcp_tools
from workbench.agents.toolbox import CALCULATOR, PYTHON, ToolUnavailable, tool
from workbench.labs.agents.running import Mailbox
from workbench.labs.experts import experiment, takeaways

pytestmark = pytest.mark.slow
EMAIL = calls(("send_email", {"to": "a", "body": "b"}))


@pytest.fixture
def run(upstream, tmp_path):
    def run(script, tools, task="Go.", approve=None, **limits):
        upstream.script["small"].clear()
        upstream.script["small"] += script
        return bench.run_agent(task, tools, BARE, AgentKnobs(**limits), approve=approve)

    with Workbench(home=tmp_path, **upstream.settings) as bench:
        yield run


def read(page: str) -> str:
    return f"{page} " * 100


def test_results_go_back_to_the_model_and_all_steps_share_a_trace(run, upstream):
    script = [
        calls(("calculator", {"expression": "2^10"}), ("run_python", {"code": "print(1/0)"}), ("other", {}))
    ]
    done = run([*script, calls(text="1024.")], [CALCULATOR, PYTHON])
    results = [message["content"] for message in upstream.bodies[1]["messages"] if message["role"] == "tool"]
    assert results[0] == "1024" and "ZeroDivisionError" in results[1] and "no tool named other" in results[2]
    assert (done.ending, done.text, done.usage.total_tokens) == ("finished", "1024.", 118)
    assert {headers["traceparent"].split("-")[1] for headers in upstream.headers} == {done.trace_id}


@pytest.mark.parametrize(
    ("limits", "ending", "steps"),
    [
        ({"max_steps": 2}, "step budget", 2),
        ({"most_repeats": 20, "token_budget": 500}, "token budget", 9),
        ({}, "repeated call", 4),
    ],
)
def test_a_loop_that_goes_in_circles_is_ended(run, limits, ending, steps):
    done = run([EMAIL] * 20, [(mailbox := Mailbox()).send_email], **limits)
    assert (done.ending, len(done.steps), len(mailbox.sent)) == (ending, steps, 1)


@pytest.mark.parametrize(("keys", "delivered"), [(True, 1), (False, 2)])
def test_a_retry_after_a_timeout_acts_twice_unless_it_has_a_key(run, keys, delivered):
    mailbox = Mailbox()
    retried = threading.Event()
    attempts = iter([False, True])

    def send_email(to: str, body: str, idempotency_key: str) -> str:
        answer = mailbox.send_email(to, body, idempotency_key)
        retried.set() if next(attempts) else retried.wait(30)
        return answer

    done = run([EMAIL], [send_email], tool_timeout_s=0.5, idempotency_keys=keys)
    assert [attempt.outcome for attempt in done.executions[0].attempts] == ["timed out", "done"]
    assert len(mailbox.sent) == delivered


@pytest.mark.parametrize(("error", "attempts"), [(ToolUnavailable, 3), (KeyError, 1)])
def test_only_a_fault_that_may_pass_is_retried(run, error, attempts):
    def send_email(to: str, body: str) -> str:
        raise error("away")

    (execution,) = run([EMAIL], [send_email]).executions
    assert len(execution.attempts) == attempts and "away" in execution.result


def test_least_privilege_and_the_user_each_stop_an_action(run, upstream):
    for options, sent in (({}, 1), ({"least_privilege": True}, 0), ({"approve": lambda call: False}, 0)):
        run(
            [calls(("read", {"page": "a"})), EMAIL],
            [read, tool((mailbox := Mailbox()).send_email, acts=True)],
            **options,
        )
        assert len(mailbox.sent) == sent
    assert "idempotency_key" not in str(upstream.bodies[0]["tools"])


def test_compaction_shortens_only_the_results_of_earlier_turns(run, upstream):
    run(
        [calls(("read", {"page": "word"})), calls(text="Read.")] * 2,
        [read],
        ["One.", "Two."],
        compaction=True,
    )
    assert [len(one["content"]) for one in upstream.bodies[-1]["messages"] if one["role"] == "tool"] == [
        80,
        499,
    ]


def test_an_mcp_servers_tools_answer_and_fail_as_any_other(run):
    with mcp_tools() as tools:
        done = run([calls(("gpu_specs", {"gpu": "NVIDIA H100"}), ("gpu_specs", {"gpu": "abacus"}))], tools)
    assert "3350 GB/s" in done.executions[0].result and "no such GPU" in done.executions[1].result
    assert not tools[0].acts
    with pytest.raises(WorkbenchError, match="cannot be reached"), mcp_tools([sys.executable, "-c", "pass"]):
        pass


def test_the_experts_lab_counts_every_pick(tiny_moe, tmp_path):
    with Workbench(home=tmp_path, moe_model=str(tiny_moe)) as bench:
        picks = experiment.picks(bench, text="One two three").result()
        load = experiment.load(bench).result()
        steps = experiment.batches(bench, experiment.ExpertKnobs(largest_batch=8)).result().steps
    assert "".join(picks.tokens) == "One two three" and sum(picks.shares[1][2]) == pytest.approx(1, abs=0.01)
    assert "In layer 2, 3 tokens" in takeaways.about_picks(picks, 24).finding
    assert {sum(layer) for layers in load.counts.values() for layer in layers} == {2 * 512}
    assert steps[0].share_read == 2 / 8 < steps[-1].share_read
