"""A client loses its connection part of the way through an answer. It resumes, or it asks again."""

import math
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field
from time import perf_counter
from typing import TYPE_CHECKING

from workbench.core.errors import WorkbenchError
from workbench.core.formatting import duration
from workbench.core.knobs import Knobs
from workbench.core.takeaway import NO_CLEAR_DIFFERENCE, Takeaway, Twin, clearly_differ
from workbench.core.trace import Done, Event, Token
from workbench.labs import h100
from workbench.labs.background import await_streams, experiment, for_tab, pause, report
from workbench.labs.gateway.knobs import GatewayKnobs
from workbench.pipeline.request import Caller, Request

if TYPE_CHECKING:
    from workbench.bench import Workbench

RESUME = "resume"
ASK_AGAIN = "cancel and ask again"
_PROMPT = "Tell me a long story about a lighthouse keeper."
_POLL_S = 0.02
_ASKING = Knobs(
    model="small", rag=False, cache=False, rate_limit=False, temperature=0.7, ignore_eos=True,
    moderate_output=False,
)  # fmt: skip


@dataclass
class Client:
    way: str
    held: list[tuple[float, int]] = field(default_factory=lambda: [(0.0, 0)])  # seconds, and tokens shown
    dropped_at: float = 0.0
    back_at: float = 0.0
    first_text: str = ""  # what it had shown when the connection was lost
    text: str = ""
    billed_tokens: int = 0

    @property
    def total_s(self) -> float:
        return self.held[-1][0]

    @property
    def tokens_shown(self) -> int:
        return self.held[-1][1]


@for_tab("Dropped stream")
@experiment
def drop_a_stream(bench: "Workbench", knobs: GatewayKnobs | None = None) -> Iterator[list[Client]]:
    """Both clients read the event log that background responses use. Only the lost connection is staged."""
    knobs = knobs or GatewayKnobs()
    report("Loading the models")
    await_streams([bench.stream(_PROMPT, _ASKING.replace(max_tokens=1))])
    clients: list[Client] = []
    for way in (RESUME, ASK_AGAIN):
        report(f"Streaming to a client that will {way}")
        clients.append(_play(bench, knobs, way))
        yield list(clients)


def _play(bench: "Workbench", knobs: GatewayKnobs, way: str) -> Client:
    client = Client(way)
    asking = _ASKING.replace(max_tokens=knobs.answer_tokens)
    began = perf_counter()
    answer = _LoggedAnswer(bench, asking)
    answers = [answer]
    try:
        # Connected.
        _show(client, answer, began, until_tokens=knobs.answer_tokens * knobs.drop_after / 100)
        client.dropped_at = perf_counter() - began
        client.first_text = client.text

        # Offline. A server that cannot resume cancels the request, and one that can goes on writing.
        if way == ASK_AGAIN:
            answer.request.cancel("The client disconnected.")
        pause(knobs.offline_s)
        client.back_at = perf_counter() - began
        client.held.append((client.back_at, client.tokens_shown))

        # Connected again.
        if way == ASK_AGAIN:
            answer.close()
            answer = _LoggedAnswer(bench, asking)
            answers.append(answer)
            client.text = ""
            client.held.append((client.back_at, 0))
        _show(client, answer, began)
    finally:
        for one in answers:
            one.close()
    if answer.request.ended:
        raise WorkbenchError(answer.request.status.reason)
    client.billed_tokens = sum(one.request.settlement.usage.total_tokens for one in answers)
    return client


def _show(client: Client, answer: "_LoggedAnswer", began: float, until_tokens: float = math.inf) -> None:
    for text, written in answer.unread():
        client.text += text
        client.held.append((perf_counter() - began, written))
        if written >= until_tokens:
            return


class _LoggedAnswer:
    """A request that writes to a numbered log, and the client's place in that log."""

    def __init__(self, bench: "Workbench", asking: Knobs) -> None:
        self._logs = bench.instruments.event_logs
        self._last_read = -1  # what a real client sends as `starting_after`
        self.request = Request(_PROMPT, asking, Caller("demo", f"dropped/{uuid.uuid4().hex}"), self._hear)
        self._writer = self._logs.writer(self.request.tenant, self.request.id)
        self._writer.append(["", 0])
        self._thread = bench.instruments.submit(self.request)

    def unread(self) -> Iterator[tuple[str, int]]:
        """Each piece of text after the last that was read, with the number of tokens written by then."""
        log = self._logs.reader(self.request.tenant, self.request.id)
        while page := log.after(self._last_read):
            for text, written in page.events:
                self._last_read += 1
                yield text, written
            if not page.has_writer:
                return
            pause(_POLL_S)

    def close(self) -> None:
        """Stop it if it is still running, and wait until it is settled."""
        if self.request.reply is None:
            self.request.cancel()
        self._thread.join()

    def _hear(self, event: Event) -> None:
        if isinstance(event, Token):
            self._writer.append([event.text, event.written])
        elif isinstance(event, Done):
            self._writer.close()


def about_dropped(clients: list[Client]) -> Takeaway:
    resumed, again = clients
    kept = (
        "began as the first had"
        if again.text.startswith(again.first_text)
        else "was not the one that the reader had begun"
    )
    sooner = NO_CLEAR_DIFFERENCE
    if clearly_differ(resumed.total_s, again.total_s):
        sooner = RESUME if resumed.total_s < again.total_s else ASK_AGAIN
    return Takeaway(
        f"Resuming finished after {duration(resumed.total_s)}, and was billed for {resumed.billed_tokens:,} "
        f"tokens. Asking again finished after {duration(again.total_s)}, and was billed for "
        f"{again.billed_tokens:,}. Its second answer {kept}.",
        "Write the answer to a numbered log on the server, so that a client can reconnect and read on from "
        "where it was. A closed tab then does not stop the GPU, so Stop must be a call of its own, and "
        "every answer needs a length limit.",
        sooner,
        Twin(
            {
                "Time lost by asking again": (
                    duration(max(0, again.total_s - resumed.total_s)),
                    duration(1_000 * h100.decode_s(32, 1_000)),
                )
            },
            "There, an answer of 2,000 tokens is dropped half-way, in a batch of 32. Longer answers lose "
            "more, and are likelier to be dropped.",
        ),
    )
