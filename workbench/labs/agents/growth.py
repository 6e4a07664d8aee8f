"""One agent's context and bill, step by step, with and without compaction."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import TYPE_CHECKING

from workbench.agents.knobs import AgentKnobs
from workbench.agents.loop import CUT_SHORT, FINISHED, AgentRun
from workbench.agents.mcp_client import SHIPPED_SERVER, connected
from workbench.agents.toolbox import CALCULATOR, PYTHON, AgentTool, document_search
from workbench.core.conversation import ToolCall, check_text
from workbench.core.formatting import counted, dollars, duration
from workbench.core.mcp_servers import McpServer
from workbench.core.takeaway import Takeaway, Twin
from workbench.core.trace import ENDS_REQUEST, Reply, Usage
from workbench.gateway.prices import Price, current_price_book
from workbench.labs import h100
from workbench.labs.agents.knobs import AgentLabKnobs
from workbench.labs.agents.own_tools import Approvals, calls_to_approve, named_apart, replaying
from workbench.labs.agents.running import ASKING, Crew, load_models, run_together
from workbench.labs.background import experiment, for_tab, report, stop_signal

if TYPE_CHECKING:
    from workbench.bench import Workbench

SAMPLES = {
    "Four tools": "Search the documents for what a KV cache is.\nGet the specs of the H100 GPU.\n"
    "Calculate 80000 / 0.131.\nRun Python code to print the sum of the squares from 1 to 20.",
    "Research": "Search the documents for what prefill is.\nSearch the documents for speculative decoding.\n"
    "Search the documents for token buckets.\nSearch the documents for quantization.",
    "One sum": "Calculate 365 * 24 * 3.",
}
INSTRUCTIONS = SAMPLES["Four tools"]
_TOOL_TIMEOUT_S = 30
_LESSON = (
    "Every step sends the whole conversation again, so the tokens billed grow with the square of the "
    "steps. If the conversation is only ever added to, the prefix cache saves most of that cost. "
    "Compaction shortens earlier steps, which makes the cache miss once, so it pays only if many steps "
    "follow."
)


@dataclass
class Growth:
    whole: AgentRun
    price: Price
    compacted: AgentRun | None = None
    has_own_tools: bool = False  # the user's MCP servers took the place of the shipped one

    @property
    def bills(self) -> dict[str, list[Decimal]]:
        """Running totals. The first prices the same tokens as if none had been cached."""
        used = [step.reply.usage for step in self.whole.steps]
        ways: dict[str, list[Usage]] = {
            "No prefix cache": [replace(usage, cached_tokens=0) for usage in used],
            "Prefix cache": used,
        }
        if self.compacted:
            ways["Prefix cache and compaction"] = [step.reply.usage for step in self.compacted.steps]
        return {
            way: list(itertools.accumulate(map(self.price.cost, steps)))
            for way, steps in ways.items()
            if steps
        }


@for_tab("Loop")
@experiment
def Growing(  # notebooks call it by this name
    bench: "Workbench",
    knobs: AgentLabKnobs | None = None,
    text: str = INSTRUCTIONS,
    approvals: Approvals | None = None,
) -> Iterator[Growth]:
    """The user's own MCP servers take part only if there are `approvals`, and so somebody to ask."""
    knobs = knobs or AgentLabKnobs()
    tasks = [line for line in check_text(text, "The instructions").splitlines() if line.strip()]
    settings = bench.settings
    own_servers = settings.mcp_servers if approvals else []
    limits = AgentKnobs(
        max_steps=knobs.max_steps, token_budget=knobs.token_budget, tool_timeout_s=_TOOL_TIMEOUT_S
    )
    # Unlike the other tabs' mock addresses, what a reader types and what their tools return may be real.
    asking = ASKING.replace(max_tokens=knobs.max_tokens, redact_pii=True)
    built_in = [document_search(lambda query: bench.search(query, k=2)), CALCULATOR, PYTHON]
    stopped = stop_signal()

    def approve(call: ToolCall) -> bool:
        """It runs on the agent's thread, and waits there for the reader's answer."""
        if approvals is None:
            return False
        of_step = calls_to_approve(first.run.steps[-1].reply.tool_calls, tools)
        approved = approvals.ask(call, lambda: not (stopped.is_set() or first.stop.is_set()), of_step)
        if stopped.is_set():
            first.stop.set()  # at once, or the calls that were approved beside this one would be made
        return approved

    def doing() -> str:
        return "Waiting for your answer" if approvals and approvals.waiting else "The agent is at work"

    report("Starting the MCP server")
    with _tools_beside(built_in, own_servers or [McpServer(command=SHIPPED_SERVER)]) as tools:
        load_models(bench)
        report("Indexing the handbook")
        bench.search("prefill")

        # The first run keeps its whole conversation. The page watches its steps arrive in `growth`.
        first = Crew(bench).agent(tools, asking, limits, approve)
        price = current_price_book(settings.home).price(settings.model_for_tools(may_be_large=True))
        growth = Growth(first.run, price, has_own_tools=bool(own_servers))
        yield growth
        run_together([(first, tasks)], doing)

        # The second run compacts. It must not act again, nor reuse the first run's prefixes.
        second_tools = tools
        if own_servers:
            served = tools[len(built_in) :]
            second_tools = built_in + [replaying(tool, first.run) for tool in served]
        second = Crew(bench).agent(second_tools, asking, limits.replace(compaction=True))
        growth.compacted = second.run
        run_together([(second, tasks)], lambda: "Doing it again, with compaction")


@contextlib.contextmanager
def _tools_beside(built_in: Sequence[AgentTool], servers: Sequence[McpServer]) -> Iterator[list[AgentTool]]:
    """The built-in tools, followed by those of the servers."""
    with contextlib.ExitStack() as connections:
        tools = list(built_in)
        for server in servers:
            tools += connections.enter_context(connected(server))
        yield named_apart(tools)


def about_growth(growth: Growth) -> Takeaway:
    run = growth.whole
    stopped = _why_it_stopped(run)
    answered = _answered(run)
    used = run.usage
    if not (answered and used.prompt_tokens):
        return Takeaway(stopped or "The model's server counted no tokens.")

    uncached_bill, cached_bill, *compacted_bill = (bill[-1] for bill in growth.bills.values())
    cached_share = used.cached_tokens / used.prompt_tokens
    sentences = [
        stopped,
        f"In {counted(len(answered), 'step')} the context went from {answered[0].usage.prompt_tokens:,} to "
        f"{answered[-1].usage.prompt_tokens:,} tokens, and {used.prompt_tokens:,} were sent in all. The "
        f"prefix cache held {cached_share:.0%} of them, and took the bill from {dollars(uncached_bill)} to "
        f"{dollars(cached_bill)}.",
    ]
    compacted = _answered(growth.compacted) if growth.compacted else []
    if compacted:
        sentences.append(
            f"With compaction, the last context was {compacted[-1].usage.prompt_tokens:,} tokens, and the "
            f"bill {dollars(compacted_bill[0])}."
        )
    answer = cached_share if _is_as_predicted(growth) else None
    return Takeaway(" ".join(sentences).strip(), _LESSON, answer, _on_an_h100(answered[-1]))


def _answered(run: AgentRun) -> list[Reply]:
    """A request that was blocked or stopped may never have reached the model."""
    return [step.reply for step in run.steps if step.reply.outcome not in ENDS_REQUEST]


def _why_it_stopped(run: AgentRun) -> str:
    if run.ending == FINISHED:
        return ""
    if run.ending in ENDS_REQUEST and run.steps:
        return f"It was stopped at step {len(run.steps)}. {run.steps[-1].reply.reason}"
    if run.ending == CUT_SHORT:
        return f"It was stopped: {run.ending}. Raise “Max output tokens per step”, and run it again."
    return f"It was stopped: {run.ending}."


def _is_as_predicted(growth: Growth) -> bool:
    """The prediction asks about the lab's own instructions and tools, worked through to the end."""
    asked = [step.asked for step in growth.whole.steps if step.asked]
    is_the_labs_own = asked == INSTRUCTIONS.splitlines() and not growth.has_own_tools
    return is_the_labs_own and growth.whole.ending == FINISHED


def _on_an_h100(reply: Reply) -> Twin | None:
    tokens = reply.usage.prompt_tokens
    if not tokens:
        return None
    here_s = reply.trace.stages["generate"].decision.phases.get("prefill")
    there_s = h100.prefill_s(tokens, reply.usage.cached_tokens)
    return Twin(
        {"The last step's prefill": (duration(here_s), duration(there_s))},
        f"With no prefix cache, it would take {duration(h100.prefill_s(tokens))} there. Real agents reach a "
        "hundred times this context, and choose their own steps. This model needs them listed.",
    )
