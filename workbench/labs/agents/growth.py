"""One agent's context and bill, step by step, with and without compaction."""

import contextlib
import itertools
import uuid
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import TYPE_CHECKING

from workbench.agents.loop import FINISHED, AgentRun
from workbench.agents.mcp_client import SHIPPED_SERVER, connected
from workbench.agents.toolbox import CALCULATOR, PYTHON, document_search
from workbench.core.conversation import ToolCall, check_text
from workbench.core.formatting import counted, dollars, duration
from workbench.core.mcp_servers import McpServer
from workbench.core.takeaway import Takeaway, Twin
from workbench.core.trace import Usage
from workbench.gateway.prices import Price, current_price_book
from workbench.labs import h100
from workbench.labs.agents.knobs import AgentLabKnobs
from workbench.labs.agents.own_tools import Approvals, calls_to_approve, named_apart, replaying
from workbench.labs.agents.running import ASKING, WithAgents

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
_AT_WORK = "The agent is at work"
# Unlike the other tabs' mock addresses, what a reader types and what their tools return may be real.
_ASKING = ASKING.replace(redact_pii=True)


@dataclass
class Growth:
    whole: AgentRun
    price: Price
    compacted: AgentRun | None = None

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


class Growing(WithAgents[Growth]):
    """The user's own MCP servers take part only if there are `approvals`, and so somebody to ask."""

    def __init__(
        self,
        bench: "Workbench",
        knobs: AgentLabKnobs | None = None,
        text: str = INSTRUCTIONS,
        approvals: Approvals | None = None,
    ) -> None:
        self._tasks = [line for line in check_text(text, "The instructions").splitlines() if line.strip()]
        self.approvals = approvals
        super().__init__(bench, knobs)

    def _work(self) -> None:
        settings = self._bench.settings
        limits = self.knobs.limits().replace(tool_timeout_s=30)
        built_in = [document_search(lambda query: self._bench.search(query, k=2)), CALCULATOR, PYTHON]
        own_servers = settings.mcp_servers if self.approvals else []
        with contextlib.ExitStack() as connections:
            self.report("Starting the MCP server")
            tools = list(built_in)
            for server in own_servers or [McpServer(command=SHIPPED_SERVER)]:
                tools += connections.enter_context(connected(server))
            tools = named_apart(tools)
            self._tools = tools
            self._load_models()
            self.report("Indexing the handbook")
            self._bench.search("prefill")

            self.report(_AT_WORK)
            price = current_price_book(settings.home).price(settings.model_for_tools(may_be_large=True))
            self._first = self._agent(tools, limits, _ASKING, self._approve)
            self.latest = Growth(self._first.run, price)
            self._run_together([(self._first, self._tasks)])

            self.report("Doing it again, with compaction")
            if own_servers:
                served = tools[len(built_in) :]
                tools = built_in + [replaying(tool, self.latest.whole) for tool in served]
            self._scope = uuid.uuid4().hex  # or it would reuse the first run's prefixes
            agent = self._agent(tools, limits.replace(compaction=True), _ASKING)
            self.latest.compacted = agent.run
            self._run_together([(agent, self._tasks)])

    def _approve(self, call: ToolCall) -> bool:
        if self.approvals is None:
            return False
        self.doing = "Waiting for your answer"
        of_step = calls_to_approve(self._first.run.steps[-1].reply.tool_calls, self._tools)
        approved = self.approvals.ask(call, self._wanted, of_step)
        self.doing = _AT_WORK
        if self.stopped_early:
            self._first.stop.set()  # at once, or the calls that were approved beside this one would be made
        return approved


def about_growth(growth: Growth) -> Takeaway:
    run = growth.whole
    totals = [bill[-1] for bill in growth.bills.values()]
    first = run.steps[0].reply
    last = run.steps[-1].reply
    used = run.usage
    ended = "" if run.ending == FINISHED else f"It was stopped: {run.ending}. "
    if not used.prompt_tokens:
        return Takeaway(f"{ended}{last.reason}")
    finding = (
        f"{ended}In {counted(len(run.steps), 'step')} the context went from {first.usage.prompt_tokens:,} to "
        f"{last.usage.prompt_tokens:,} tokens, and {used.prompt_tokens:,} were sent in all. The prefix cache "
        f"held {used.cached_tokens / used.prompt_tokens:.0%} of them, and took the bill from "
        f"{dollars(totals[0])} to {dollars(totals[1])}."
    )
    if compacted := growth.compacted:
        finding += (
            f" With compaction, the last context was {compacted.steps[-1].reply.usage.prompt_tokens:,} "
            f"tokens, and the bill {dollars(totals[-1])}."
        )
    generate = last.trace.stages["generate"].decision.phases
    tokens = last.usage.prompt_tokens
    reused = last.usage.cached_tokens
    twin = Twin(
        {
            "The last step's prefill": (
                duration(generate.get("prefill")),
                duration(h100.prefill_s(tokens, reused)),
            )
        },
        f"With no prefix cache, it would take {duration(h100.prefill_s(tokens))} there. Real agents reach a "
        "hundred times this context, and choose their own steps. This model needs them listed.",
    )
    lesson = (
        "Every step sends the whole conversation again, so the tokens billed grow with the square of the "
        "steps. Only append, and the prefix cache takes most of that back. Compaction edits the past, so it "
        "costs a miss once, and pays only if many steps follow."
    )
    return Takeaway(finding, lesson, used.cached_tokens / used.prompt_tokens, twin if tokens else None)
