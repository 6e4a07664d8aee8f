"""A client loses its connection part of the way through an answer. It resumes, or it asks again."""

import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from time import perf_counter
from typing import TYPE_CHECKING

from workbench.core.errors import WorkbenchError
from workbench.core.formatting import duration
from workbench.core.knobs import Knobs
from workbench.core.takeaway import NO_CLEAR_DIFFERENCE, Takeaway, Twin, clearly_differ
from workbench.core.trace import Done, Event, Token
from workbench.labs import h100
from workbench.labs.background import Experiment
from workbench.labs.gateway.knobs import GatewayKnobs
from workbench.pipeline.request import Caller, Request

if TYPE_CHECKING:
    from workbench.bench import Workbench

RESUME = "resume"
ASK_AGAIN = "cancel and ask again"
_PROMPT = "Tell me a long story about a lighthouse keeper."
_POLL_S = 0.02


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


class DroppedStream(Experiment[list[Client]]):
    """Both read the event log that background responses use. Only the lost connection is staged."""

    knobs: GatewayKnobs

    def __init__(self, bench: "Workbench", knobs: GatewayKnobs | None = None) -> None:
        self._bench = bench
        self.knobs = knobs or GatewayKnobs()
        self._logs = bench.instruments.event_logs
        self._asking = Knobs(
            model="small", rag=False, cache=False, rate_limit=False, temperature=0.7, ignore_eos=True,
            moderate_output=False, max_tokens=self.knobs.answer_tokens,
        )  # fmt: skip
        super().__init__()

    def _work(self) -> None:
        self.report("Loading the models")
        self._await_streams([self._bench.stream(_PROMPT, self._asking.replace(max_tokens=1))])
        for way in (RESUME, ASK_AGAIN):
            self.report(f"Streaming to a client that will {way}")
            requests: list[Request] = []
            try:
                self.latest = [*(self.latest or ()), self._play(Client(way), requests)]
            finally:
                for request in requests:
                    request.cancel()

    def _play(self, client: Client, requests: list[Request]) -> Client:
        began = perf_counter()
        enough = self.knobs.answer_tokens * self.knobs.drop_after / 100
        requests.append(request := self._start())
        last = self._read(client, request, -1, began, lambda: client.held[-1][1] >= enough)
        client.dropped_at = perf_counter() - began
        client.first_text = client.text
        if client.way == ASK_AGAIN:
            request.cancel("The client disconnected.")
        self._stop.wait(self.knobs.offline_s)
        client.back_at = perf_counter() - began
        client.held.append((client.back_at, client.held[-1][1]))
        if client.way == ASK_AGAIN:
            self._read(Client(""), request, last, began)  # only so that it is settled
            requests.append(request := self._start())
            client.text = ""
            last = -1
            client.held.append((client.back_at, 0))
        self._read(client, request, last, began)
        if request.ended:
            raise WorkbenchError(request.status.reason)
        client.billed_tokens = sum(one.settlement.usage.total_tokens for one in requests)
        return client

    def _start(self) -> Request:
        def hear(event: Event) -> None:
            if isinstance(event, Token):
                log.append([event.text, event.written])
            elif isinstance(event, Done):
                log.close()

        request = Request(_PROMPT, self._asking, Caller("demo", f"dropped/{uuid.uuid4().hex}"), hear)
        log = self._logs.writer(request.tenant, request.id)
        log.append(["", 0])
        self._bench.instruments.submit(request)
        return request

    def _read(
        self,
        client: Client,
        request: Request,
        last: int,
        began: float,
        drops: Callable[[], bool] = lambda: False,
    ) -> int:
        """Take the events after the last, until the end or the drop. Returns the number of the new last."""
        log = self._logs.reader(request.tenant, request.id)
        while page := log.after(last):
            for text, written in page.events:
                client.text = client.text + text
                last = last + 1
                client.held.append((perf_counter() - began, written))
                if drops():
                    return last
            if not page.has_writer:
                break
            self._stop.wait(_POLL_S)
            self._end_if_unwanted()
        return last


def about_dropped(clients: list[Client]) -> Takeaway:
    resumed, again = clients
    kept = (
        "began as the first had"
        if again.text.startswith(again.first_text)
        else "was not the one that the reader had begun"
    )
    return Takeaway(
        f"Resuming finished after {duration(resumed.total_s)}, and was billed for {resumed.billed_tokens:,} "
        f"tokens. Asking again finished after {duration(again.total_s)}, and was billed for "
        f"{again.billed_tokens:,}. Its second answer {kept}.",
        "Write the answer to a numbered log, and let a connection only read it. The price is that a closed "
        "tab no longer stops the GPU, so Stop must be a call of its own, and every answer needs a limit.",
        (RESUME if resumed.total_s < again.total_s else ASK_AGAIN)
        if clearly_differ(resumed.total_s, again.total_s)
        else NO_CLEAR_DIFFERENCE,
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
