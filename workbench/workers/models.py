"""Every model the pipeline uses, as a handle that loads it on first need."""

import contextlib
import functools
import hashlib
import math
import threading
from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
from cachetools import LRUCache

from workbench.core.cancellation import check_wanted
from workbench.core.conversation import Word
from workbench.core.machine import usable_memory_bytes
from workbench.core.pictures import Picture
from workbench.engine.messages import (
    AdapterWeights,
    Alive,
    Cancel,
    Finished,
    Output,
    PreemptSpare,
    Submit,
    WeightsWanted,
)
from workbench.engine.policies import BatchingPolicy, ChunkedPrefill
from workbench.settings import Settings
from workbench.workers.client import POLL_S, Worker
from workbench.workers.lab import Lab
from workbench.workers.pool import WarmPool
from workbench.workers.protocol import Drawing, Drawn, EmbedderFacts, Load, Reading, Ready, Watch
from workbench.workers.remote import RemoteModel

# The safety classifiers were fitted on these three, and the cache's threshold for entailment on the verifier.
CLASSIFIER_EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
GUARD_EMBEDDER = "intfloat/e5-small-v2"
GUARD_READER = "HuggingFaceTB/SmolLM2-135M-Instruct"
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
VERIFIER = "cross-encoder/nli-MiniLM2-L6-H768"
# The marker's head was fitted on this one's states.
MARKER = "MoritzLaurer/DeBERTa-v3-large-mnli-fever-anli-ling-wanli"

_CHAT_MODEL_MB = {"small": 250, "large": 550, "moe": 1650, "vision": 250}
# A class asks all at once. Larger steps read everyone's prompt before most of the decoding, so every answer
# begins sooner, and then streams more slowly.
_FOR_A_CLASS = ChunkedPrefill(order="priority", max_batch=128, token_budget=1024)


class HostedModel:
    def __init__(self, worker: Worker, name: str) -> None:
        self.worker = worker
        self.name = name

    @property
    def loaded(self) -> bool:
        return self.worker.has_loaded(self.name)

    def ready(self, watch: Watch | None = None) -> Ready:
        return self.worker.ready(self.name, watch)

    def _ask(self, inputs: Sequence[Any]) -> Any:
        # In this order, or a model that is loading would hold a turn, and keep the loaded ones waiting.
        with self.worker.call(self.name) as call, self.worker.turn():
            call.send(list(inputs))
            while (reply := call.receive(POLL_S)) is None:
                check_wanted()
            return reply


class Encoder(HostedModel):
    """Several stages want the same text's vector, and texts come again, so recent results are remembered.

    They are filed by digest, so that no text is kept.
    """

    def __init__(self, worker: Worker, name: str) -> None:
        super().__init__(worker, name)
        self._recent: LRUCache[bytes, np.ndarray] = LRUCache(maxsize=2048)
        self._lock = threading.Lock()
        self._timing = threading.local()

    @contextlib.contextmanager
    def afresh(self) -> Iterator[None]:
        """Use no remembered result on this thread, for a fair timing."""
        self._timing.afresh = True
        try:
            yield
        finally:
            self._timing.afresh = False

    def forget(self) -> None:
        with self._lock:
            self._recent.clear()

    def _encode(self, inputs: Sequence[str | tuple[str, str]]) -> np.ndarray:
        digests = {one: hashlib.sha256(ascii(one).encode()).digest() for one in inputs}
        with self._lock:
            recent = {} if getattr(self._timing, "afresh", False) else self._recent
            known = {one: recent[digest] for one, digest in digests.items() if digest in recent}
        # Texts of like length share a batch, which then wastes little on padding.
        missing = sorted((one for one in digests if one not in known), key=lambda one: len(str(one)))
        for start in range(0, len(missing), 8):  # a few at a time, so that other callers get a turn
            batch = missing[start : start + 8]
            known.update(zip(batch, self._ask(batch), strict=True))
        with self._lock:
            self._recent.update((digests[one], result) for one, result in known.items())
        return np.array([known[one] for one in inputs])


class Embedder(Encoder):
    def __init__(self, worker: Worker, name: str, source: str, prefix: str = "") -> None:
        super().__init__(worker, name)
        self.source = source
        self._prefix = prefix

    @property
    def facts(self) -> EmbedderFacts:
        facts: EmbedderFacts = self.ready().facts
        return facts

    @functools.cached_property
    def identity(self) -> str:
        """Equal only if the vectors are comparable. A model that is trained again may keep its folder."""
        weights = sorted(Path(self.source).glob("**/*.safetensors")) if Path(self.source).is_dir() else []
        versions = "".join(f" {path.stat().st_size}:{path.stat().st_mtime_ns}" for path in weights)
        return self.source + versions

    def embed(self, texts: Sequence[str], role: Literal["query", "document"] = "query") -> np.ndarray:
        # A model's own prompt goes apart from the text, since some models leave its tokens out of the mean.
        prompt = "" if self._prefix else self.facts.prompts[role]
        inputs = [(prompt, text) if prompt else self._prefix + text for text in texts]
        return self._encode(inputs).reshape(-1, self.facts.dimensions)


class Verifier(Encoder):
    def entailment(self, pairs: Sequence[tuple[str, str]]) -> list[float]:
        return list(self._encode(pairs).tolist())


class Reranker(Encoder):
    def relevance(self, query: str, texts: Sequence[str]) -> list[float]:
        """Logits: above 0, a text more likely answers the query than not."""
        return list(self._encode([(query, text) for text in texts]).tolist())


class Reader(HostedModel):
    """The marker's entailment model, and the embedder that chooses what it reads. They load together.

    Unlike the encoders, they remember nothing.
    """

    def __init__(self, worker: Worker, name: str, embedder: str) -> None:
        super().__init__(worker, name)
        self._embedder = HostedModel(worker, embedder)

    @property
    def loaded(self) -> bool:
        return super().loaded and self._embedder.loaded

    def ready(self, watch: Watch | None = None) -> Ready:
        self._embedder.ready(watch)
        return super().ready(watch)

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        batches = (texts[start : start + 16] for start in range(0, len(texts), 16))
        return np.concatenate([self._embedder._ask(batch) for batch in batches])

    def read(self, pairs: Sequence[tuple[Sequence[str], str]]) -> list[Reading]:
        """Each pair is a passage's sentences and a statement. A few at a time, so that others get a turn."""
        batches = (pairs[start : start + 6] for start in range(0, len(pairs), 6))
        return [reading for batch in batches for reading in self._ask(batch)]


class TextClassifier(HostedModel):
    def score(self, text: str) -> float:
        return float(self._ask([text])[0])


class EntityFinder(HostedModel):
    def find(self, text: str) -> list[tuple[int, int, str]]:
        return list(self._ask([text])[0]) if text.strip() else []


class Transcriber(HostedModel):
    def transcribe(
        self, samples: np.ndarray, language: str, timed: bool = False
    ) -> tuple[str, str, list[Word]]:
        """The text, its language, and if they are to be `timed`, its words."""
        text, language, words = self._ask([samples, (language, timed)])
        return text, language, words


class Synthesiser(HostedModel):
    def say(self, text: str, speed: float) -> np.ndarray:
        return np.asarray(self._ask([text, speed]))


class VisionEncoder(HostedModel):
    def encode(self, picture: Picture) -> np.ndarray:
        """A tile at a time, so that a large image can be stopped, and others get a turn."""
        return np.concatenate([self._ask([picture, tile]) for tile in range(1 + math.prod(picture.grid))])


class Painter(HostedModel):
    def draw(self, asked: Drawing) -> Iterator[Drawn | None]:
        """None after each step, and then the result."""
        with self.worker.call(self.name) as call:
            call.send(asked)
            try:
                heard = call.receive(POLL_S)
                while not isinstance(heard, Drawn):
                    check_wanted()
                    if heard:
                        yield None
                    heard = call.receive(POLL_S)
            except BaseException:
                call.send(Cancel())
                raise
            yield heard


class ChatModel(HostedModel):
    """A chat model has a worker to itself, so that a slow or dead one leaves the other running."""

    def __init__(self, worker: Worker, name: str, source: str) -> None:
        super().__init__(worker, name)
        self.source = source

    @property
    def recovering(self) -> bool:
        return self.worker.recovering

    def generate(self, request: Submit, stop: threading.Event) -> Generator[Output, None, None]:
        """Ends with a Finished. Setting `stop` cancels, and the Finished then says what was used."""
        with self.worker.call(self.name) as call:
            if request.tuning:  # by name alone, since the engine usually has the adapter's weights already
                call.send(replace(request, tuning=AdapterWeights(request.tuning.id)))
            else:
                call.send(request)
            output = None
            cancelled = False
            try:
                while not isinstance(output, Finished):
                    if stop.is_set() and not cancelled:
                        call.send(Cancel())
                        cancelled = True
                    heard = self.worker.frames_heard
                    output = call.receive(timeout=POLL_S)
                    if isinstance(output, WeightsWanted):
                        call.send(request)
                        output = None
                        cancelled = False
                    # An engine that takes steps serves its batch, and keeps its own queue's deadlines.
                    yield output or (Alive() if self.worker.frames_heard > heard else None)
            finally:
                if not isinstance(output, Finished):
                    call.send(Cancel())


class Models:
    def __init__(self, settings: Settings, policy: BatchingPolicy | None = None) -> None:
        self.pool = WarmPool(memory_budget_bytes(settings))
        self.workers: dict[str, Worker] = {}  # by the names that metrics give them

        def load(service: str, source: str | None, expected_mb: int, **options: object) -> Load:
            """The size is that of the usual model, on a CPU."""
            return Load(f"workbench.workers.{service}", source, settings, options, expected_mb * 10**6)

        def worker(name: str, title: str, loads: dict[str, Load]) -> Worker:
            self.workers[name] = Worker(title, loads, self.pool, settings.keep_alive_s)
            return self.workers[name]

        # The small encoders share one worker.
        chosen = _embedder_source(settings.embedding_model)
        usual_embedder = load("fixed_encoders:MeanEmbeddingService", CLASSIFIER_EMBEDDER, 50)
        own_embedder = load("any_encoders:EmbeddingService", chosen, 500)
        encoders = worker(
            "encoders",
            "encoder",
            {
                "embedder": usual_embedder if chosen == CLASSIFIER_EMBEDDER else own_embedder,
                "classifier's embedder": usual_embedder,
                "guard's embedder": load("fixed_encoders:MiddleLayersService", GUARD_EMBEDDER, 50),
                "guard's second reader": load("fixed_encoders:DecoderStatesService", GUARD_READER, 120),
                "verifier": load("fixed_encoders:EntailmentService", VERIFIER, 150),
                "reranker": load("fixed_encoders:RelevanceService", RERANKER, 50),
            },
        )
        self.embedder = Embedder(encoders, "embedder", chosen)
        self.classifier_embedder = self.embedder
        if chosen != CLASSIFIER_EMBEDDER:
            self.classifier_embedder = Embedder(encoders, "classifier's embedder", CLASSIFIER_EMBEDDER)
        self.guard_embedder = Embedder(encoders, "guard's embedder", GUARD_EMBEDDER, prefix="query: ")
        self.guard_reader = Embedder(encoders, "guard's second reader", GUARD_READER, prefix="\n")
        self.verifier = Verifier(encoders, "verifier")
        self.reranker = Reranker(encoders, "reranker")
        embedders = self.embedder, self.classifier_embedder, self.guard_embedder, self.guard_reader
        self.encoders = *embedders, self.verifier, self.reranker

        # The optional guards are large, and get a worker of their own so as not to hold up the embedder.
        replaced = {
            "harm": (settings.harm_model, settings.harm_labels),
            "injection": (settings.injection_model, settings.injection_labels),
        }
        guard_loads = {
            name: load("guards:ClassifierService", source, 800, kind=name, labels=labels)
            for name, (source, labels) in replaced.items()
            if source
        }
        guard_loads["entities"] = load("guards:EntityService", settings.entity_model, 600)
        guards = worker("guards", "guard", guard_loads)
        self.harm = TextClassifier(guards, "harm") if "harm" in guard_loads else None
        self.injection = TextClassifier(guards, "injection") if "injection" in guard_loads else None
        self.entities = EntityFinder(guards, "entities")

        # Marking an answer takes seconds, which no request should wait for.
        marking = worker(
            "marker",
            "marker",
            {"marker": load("marking:ReadingService", MARKER, 800), "marker's embedder": usual_embedder},
        )
        self.marker = Reader(marking, "marker", "marker's embedder")

        # Speech and images.
        listener = load("voice:ListeningService", settings.whisper_model, 400)
        speaker = load("voice:SpeakingService", None, 50)
        vision_encoder = load("vision:VisionEncoderService", settings.vision_model, 900)
        painter = load("diffusion:DiffusionService", None, 3000 if settings.image_model else 300)
        hearing = worker("listener", "listening", {"listener": listener})
        speaking = worker("speaker", "speaking", {"speaker": speaker})
        seeing = worker("vision encoder", "vision encoder", {"vision encoder": vision_encoder})
        drawing = worker("image model", "image model", {"image model": painter})
        self.listener = Transcriber(hearing, "listener")
        self.speaker = Synthesiser(speaking, "speaker")
        self.vision_encoder = VisionEncoder(seeing, "vision encoder")
        self.painter = Painter(drawing, "image model")

        # Each chat model is in a worker of its own, or on another server.
        self.policy = policy or (_FOR_A_CLASS if settings.classroom else ChunkedPrefill(order="priority"))
        servers = {
            "small": (settings.small_url, settings.small_api_key),
            "large": (settings.large_url, settings.large_api_key),
            "moe": (settings.moe_url, settings.moe_api_key),
            "vision": (settings.vision_url, settings.vision_api_key),
        }
        self.chat: dict[str, ChatModel | RemoteModel] = {}
        for name, (url, key) in servers.items():
            if url:
                self.chat[name] = RemoteModel(name, str(url), key, settings)
            else:
                source = settings.source(name)
                engine = load(
                    "generation:GenerationService", source, _CHAT_MODEL_MB[name], policy=self.policy
                )
                self.chat[name] = ChatModel(worker(name, f"{name} model", {name: engine}), name, source)

        # These two are apart, so that a fine-tuning job holds up no page.
        self.lab = Lab("lab", settings, self.pool)
        self.trainer = Lab("trainer", settings, self.pool)
        self.workers["lab"] = self.lab.worker
        self.workers["trainer"] = self.trainer.worker

    def preempt_spare(self, on: bool) -> None:
        """Have every engine put its spare work aside, or take it up again."""
        for model in self.chat.values():
            if isinstance(model, ChatModel):
                model.worker.tell(model.name, PreemptSpare(on))

    def forget_texts(self) -> None:
        for encoder in self.encoders:
            encoder.forget()

    def close(self) -> None:
        for worker in self.workers.values():
            worker.close()
        for model in self.chat.values():
            if isinstance(model, RemoteModel):
                model.close()


def memory_budget_bytes(settings: Settings) -> int:
    """By default the other half is left to the app itself, a browser and an editor."""
    if settings.memory_mb:
        return settings.memory_mb * 10**6
    return usable_memory_bytes() // 2


def _embedder_source(name: str) -> str:
    """A bare name is one of sentence-transformers' own, as it is to that library."""
    folder = Path(name).expanduser()
    if folder.is_dir():
        return str(folder.resolve())
    return name if "/" in name else f"sentence-transformers/{name}"
