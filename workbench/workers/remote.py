"""A model on another OpenAI-compatible server, such as vLLM, Ray Serve, llama.cpp or Ollama."""

import contextlib
import json
import socket
import threading
import time
from collections.abc import Generator, Iterator, Mapping, Sequence
from queue import Empty, SimpleQueue
from typing import Any

from cachetools import TTLCache, cached
from pydantic import SecretStr

from workbench.core.conversation import Message, estimate_tokens, fewest_tokens
from workbench.core.errors import Disobeyed, ModelUnavailable, WorkbenchError
from workbench.core.tools import CALL_MARKER
from workbench.engine.messages import (
    Alive,
    Finished,
    FinishReason,
    Output,
    Piece,
    Refusing,
    Sampling,
    Submit,
    TokenLogprob,
)
from workbench.settings import Settings
from workbench.workers.client import POLL_S
from workbench.workers.remote_calls import CallStream, for_a_server
from workbench.workers.remote_errors import Unsupported, refusal, status_in

_CONNECT_S = 5
_SILENCE_S = 600
_SMALLEST_WINDOW = 2_048
_OLLAMAS_WINDOW = 4_096
# Any other, such as vLLM's "abort", is a failure.
_REASONS: dict[str, FinishReason] = {
    **dict.fromkeys(("stop", "eos", "eos_token", "stop_sequence", "end_turn", "tool_calls"), "stop"),
    **dict.fromkeys(("length", "max_tokens", "model_length"), "length"),
    "content_filter": "content_filter",
}


class RemoteModel:
    recovering = False  # only its breaker can tell

    def __init__(self, name: str, url: str, key: SecretStr | None, settings: Settings) -> None:
        import httpx2  # slow to import, and most people run their models locally

        self.name = name
        self.source = settings.source(name)
        self.max_context = settings.remote_context_tokens
        base = httpx2.URL(url)
        self.address = str(base.copy_with(userinfo=b"", query=None))  # safe to show
        self._unsupported: frozenset[str] = frozenset()
        self._assumed_window = (
            self.max_context if "remote_context_tokens" in settings.model_fields_set else _OLLAMAS_WINDOW
        )
        self._ollamas_window = cached(TTLCache(1, 60), lock=threading.Lock())(self._ask_ollama)
        self._client = httpx2.Client(
            base_url=base if base.path.strip("/") else base.copy_with(path="/v1"),
            headers={"Authorization": f"Bearer {key.get_secret_value()}"} if key else {},
            timeout=httpx2.Timeout(_SILENCE_S, connect=_CONNECT_S),
            # A connection to each request, so that hanging up on one disturbs no other.
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=0),
        )

    def window_for(self, tokens: int) -> int:
        """Ollama cuts a long prompt in silence, where other servers refuse it. So it is asked."""
        return (
            min(self.max_context, self._ollamas_window()) if tokens > _SMALLEST_WINDOW else self.max_context
        )

    def generate(self, request: Submit, stop: threading.Event) -> Generator[Output, None, None]:
        """A reasoning model refuses some parameters. Each is learned once, and left out from then on."""
        while True:
            body = _body(self.source, request)
            left_out = {name: body.pop(name) for name in sorted(self._unsupported & body.keys())}
            if most := left_out.pop("max_tokens", None):
                body["max_completion_tokens"] = most
            try:
                return (yield from self._answer(request, body, tuple(left_out), stop))
            except Unsupported as error:
                if error.parameter not in body:
                    raise
                self._unsupported |= {error.parameter}

    def _answer(
        self, request: Submit, body: dict[str, Any], left_out: tuple[str, ...], stop: threading.Event
    ) -> Generator[Output, None, None]:
        """As from a local engine, except that the server's queue counts as prefill, and as silence."""
        began = time.perf_counter()
        first_at = None
        pieces = 0
        thoughts = 0
        reason: FinishReason | None = None
        usage: dict[str, Any] = {}
        call_stream = CallStream()
        for chunk in self._chunks(body, request.headers, stop):
            if chunk is None:
                yield None
                continue
            yield Alive()  # a keep-alive comment is a sign of life too
            usage = chunk.get("usage") or usage
            for choice in chunk.get("choices") or ():
                delta = choice.get("delta") or {"content": choice.get("text")}
                call_stream.add(delta)
                if delta.get("tool_calls"):
                    first_at = first_at or time.perf_counter()
                    pieces += len(delta["tool_calls"])
                if delta.get("reasoning_content") or delta.get("reasoning"):
                    thoughts += 1
                if delta.get("refusal"):
                    yield Refusing()
                if text := delta.get("content") or delta.get("refusal"):
                    first_at = first_at or time.perf_counter()
                    pieces += 1
                    logprobs = tuple(map(_read_logprob, (choice.get("logprobs") or {}).get("content") or ()))
                    yield Piece(None, text, None, logprobs=logprobs)
                if choice.get("finish_reason"):
                    reason = self._reason(str(choice["finish_reason"]))
        if reason is None and not stop.is_set():
            raise ModelUnavailable(
                f"The server at {self.address} ended its stream before the answer was done."
            )

        calls = call_stream.whole()
        if calls and request.tools.get("tool_choice", "none") == "none":
            raise Disobeyed(f"The server at {self.address} made a call, though tool_choice allowed none.")
        if calls and reason:  # as a local model writes them, so that the later stages need know only one form
            yield Piece(None, CALL_MARKER + json.dumps(calls), None)
        now = time.perf_counter()
        written, hidden = _output_tokens(usage, pieces, thoughts)
        yield Finished(
            reason or "cancelled",
            prompt_tokens=usage.get("prompt_tokens") or (estimate_tokens(request.messages) if written else 0),
            output_tokens=written,
            queued_s=0.0,
            prefill_s=(first_at or now) - began,
            decode_s=now - (first_at or now),
            cached_tokens=(usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0,
            estimated=not usage,
            reasoning_tokens=min(written, hidden),
            left_out=left_out,
            cut_prompt=_sign_of_a_cut(request.messages, usage.get("prompt_tokens") or 0),
        )

    def _reason(self, said: str) -> FinishReason:
        if said.lower() not in _REASONS:
            raise ModelUnavailable(f"The server at {self.address} gave up on the answer: {said[:40]}.")
        return _REASONS[said.lower()]

    def _ask_ollama(self) -> int:
        """It does not say until its model has loaded. Till then, the setting or its default is assumed."""
        try:
            response = self._client.get(self._client.base_url.copy_with(path="/api/ps"), timeout=2)
            loaded = response.json()["models"]
            windows = {one["name"].removesuffix(":latest"): one.get("context_length") for one in loaded}
        except Exception:  # it is some other server
            return self.max_context
        return int(windows.get(self.source.removesuffix(":latest")) or self._assumed_window)

    def close(self) -> None:
        self._client.close()

    def _chunks(
        self, body: dict[str, Any], headers: Mapping[str, str], stop: threading.Event
    ) -> Iterator[dict[str, Any] | None]:
        """Read on another thread, so that a caller can leave even while the server is silent."""
        received: SimpleQueue[dict[str, Any] | WorkbenchError | bool] = SimpleQueue()
        left = threading.Event()
        sockets: list[socket.socket] = []
        threading.Thread(
            target=self._read, args=(body, headers, left, sockets, received), daemon=True
        ).start()
        try:
            while not stop.is_set():
                try:
                    item = received.get(timeout=POLL_S)
                except Empty:
                    yield None
                    continue
                if isinstance(item, WorkbenchError):
                    raise item
                if isinstance(item, bool):
                    return
                yield item
        finally:
            left.set()
            for connection in sockets:  # wakes the reader, and tells a silent server that nobody is waiting
                with contextlib.suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)

    def _read(
        self,
        body: dict[str, Any],
        headers: Mapping[str, str],
        left: threading.Event,
        sockets: list[socket.socket],
        received: SimpleQueue[Any],
    ) -> None:
        def note_socket(event: str, facts: dict[str, Any]) -> None:
            if event in ("connection.connect_tcp.complete", "connection.start_tls.complete"):
                sockets.append(facts["return_value"].get_extra_info("socket"))

        try:
            # Leaving this block closes the connection, which tells the server to stop generating.
            with self._client.stream(
                "POST",
                "chat/completions" if "messages" in body else "completions",
                json=body,
                headers=headers,
                extensions={"trace": note_socket},
            ) as response:
                if not response.is_success:
                    text = response.read().decode(errors="replace")
                    raise refusal(self.name, self.address, response.status_code, text, response.headers)
                for line in _lines(response.iter_bytes()):
                    field, _, data = line.partition(b":")
                    if left.is_set() or data.strip() == b"[DONE]":
                        break
                    chunk = json.loads(data) if field in (b"data", b"error") and data.strip() else {}
                    is_an_error = field == b"error" or chunk.get("object") == "error"
                    problem = chunk if is_an_error else chunk.get("error")
                    if problem:
                        raise refusal(self.name, self.address, status_in(problem), problem, {})
                    if line.strip():
                        received.put(chunk)
        except WorkbenchError as error:
            received.put(error)
        except Exception as error:
            advice = f"Check that it is running, and WORKBENCH_{self.name.upper()}_URL."
            received.put(ModelUnavailable(f"No answer from the server at {self.address} ({error}). {advice}"))
        received.put(True)


def _output_tokens(usage: dict[str, Any], pieces: int, thoughts: int) -> tuple[int, int]:
    """All that the model wrote, and how much of that was thinking. Without usage, the chunks are counted."""
    written = usage.get("completion_tokens") or 0
    hidden = (usage.get("completion_tokens_details") or {}).get("reasoning_tokens") or 0
    if usage.get("prompt_tokens") and usage.get("total_tokens"):
        # Gemini charges for thinking as output, but counts it only in the total.
        uncounted = max(0, usage["total_tokens"] - usage["prompt_tokens"] - written)
        written += uncounted
        hidden = max(hidden, uncounted)
    return written or pieces + thoughts, hidden or thoughts


def _sign_of_a_cut(messages: Sequence[Message], read: int) -> str:
    """Either it read fewer tokens than the prompt can have, or it stopped just at a usual size of window."""
    is_at_a_window = (
        read >= _SMALLEST_WINDOW and read.bit_count() == 1 and estimate_tokens(messages) > 0.7 * read
    )
    if not (is_at_a_window or _SMALLEST_WINDOW / 4 <= read < 0.9 * fewest_tokens(messages)):
        return ""
    return (
        f"The server read only {read:,} tokens, so it seems to have cut the prompt. Widen its window, as "
        "with OLLAMA_CONTEXT_LENGTH, or set WORKBENCH_REMOTE_CONTEXT_TOKENS to it."
    )


def _lines(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """Split at newlines only. A text reader would also split at U+2028, which JSON may hold as it is."""
    rest = b""
    for block in blocks:
        *lines, rest = (rest + block).split(b"\n")
        yield from lines


def _read_logprob(entry: dict[str, Any]) -> TokenLogprob:
    spelling = bytes(entry.get("bytes") or entry["token"].encode())
    return TokenLogprob(
        spelling, entry["logprob"], tuple(map(_read_logprob, entry.get("top_logprobs") or ()))
    )


def _sampling_parameters(sampling: Sampling) -> dict[str, float]:
    """Only what the caller set. Claude refuses the two together, and a top_p of 1 cuts nothing."""
    parameters = {}
    if "temperature" in sampling.given:
        parameters["temperature"] = sampling.temperature
    if "top_p" in sampling.given and not (parameters and sampling.top_p == 1):
        parameters["top_p"] = max(sampling.top_p, 1e-6)  # vLLM refuses 0
    return parameters


def _body(model: str, request: Submit) -> dict[str, Any]:
    messages = request.messages
    sampling = request.sampling
    optional: dict[str, Any] = {
        **_sampling_parameters(sampling),
        "seed": sampling.seed,
        "stop": sampling.stop or None,
        "frequency_penalty": sampling.frequency_penalty or None,
        "presence_penalty": sampling.presence_penalty or None,
        "ignore_eos": sampling.ignore_end or None,
        "prompt": "\n\n".join(message.content for message in messages) if request.raw else None,
        "messages": None if request.raw else [for_a_server(message) for message in messages],
        **request.tools,
    }
    if sampling.top_logprobs is not None:
        optional |= {"logprobs": True, "top_logprobs": max(1, sampling.top_logprobs)}  # llama.cpp needs 1
    if sampling.json_schema:
        schema: dict[str, Any] = {"name": "answer", "schema": json.loads(sampling.json_schema)}
        if sampling.strict:
            schema["strict"] = True
        optional["response_format"] = {"type": "json_schema", "json_schema": schema}
    return {
        "model": model,
        "max_tokens": sampling.max_tokens,
        "stream": True,
        "stream_options": {"include_usage": True},
    } | {name: value for name, value in optional.items() if value is not None}
