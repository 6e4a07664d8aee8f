import pytest
from support import BARE

from workbench import Workbench
from workbench.trace import Token


def test_thinking_is_hidden_billed_once_and_within_max_tokens(tiny_settings):
    knobs = BARE.replace(max_tokens=40, cache=True, semantic_cache=False)
    with Workbench(**tiny_settings) as bench:
        plain = bench.ask("Why?", knobs)
        assert "reason" not in plain.trace.stages and not plain.usage.reasoning_tokens
        for effort, hidden in (("low", 10), ("medium", 20), ("high", 30)):
            reply = bench.ask("Why?", knobs.replace(reasoning_effort=effort))
            assert reply.outcome == "generated"  # and so not another effort's cached answer
            assert (reply.usage.reasoning_tokens, reply.usage.completion_tokens) == (hidden, 40)
            assert sum(isinstance(event, Token) for event in reply.trace) <= 40 - hidden
            assert reply.usage.prompt_tokens == pytest.approx(plain.usage.prompt_tokens, abs=8)
            assert reply.cost > plain.cost
        assert bench.ask("Why?", knobs.replace(reasoning_effort="high")).outcome == "exact_hit"
        assert bench.ask("Why?", knobs.replace(reasoning_effort="high", max_tokens=8)).outcome == "generated"
        assert (
            bench.ask("Why?", knobs.replace(reasoning_effort="low", max_tokens=1)).usage.completion_tokens
            == 1
        )
        assert bench.bill().usage.completion_tokens == 4 * 40 + 8 + 1
