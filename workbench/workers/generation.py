"""A chat model's engine, as a service inside a worker.

One thread does everything, so the engine needs no locks. It takes in every message that has arrived, runs one
step, sends out that step's tokens, and goes round again. A request therefore joins or leaves the batch only
between steps, which is all that continuous batching asks.
"""

import time
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from queue import Empty

import torch

from workbench.core.errors import WorkbenchError
from workbench.engine.config import read_config
from workbench.engine.cores import SpareCore
from workbench.engine.engine import Engine
from workbench.engine.loading import kv_cache_bytes, load_and_try, load_model, try_a_few_tokens
from workbench.engine.messages import Cancel, EngineStats, PreemptSpare, Submit, WeightsWanted
from workbench.engine.policies import BatchingPolicy
from workbench.settings import Settings
from workbench.workers.hub import fetch_model
from workbench.workers.protocol import NOBODY, Failure, Inbox, Send

_HEARTBEAT_S = 0.1
_HEAVY_STEP_TOKENS = 64


class GenerationService:
    check = staticmethod(read_config)

    def __init__(self, folder: Path, settings: Settings, policy: BatchingPolicy) -> None:
        self._settings = settings
        self._spare_core = SpareCore(settings)
        self._model = load_model(folder, settings)
        self._engine = Engine(self._model, policy, kv_cache_bytes(self._model, settings))
        self.facts = self._engine.facts
        self._busy_s = 0.0
        self._heartbeat_at = 0.0

    def try_out(self) -> None:
        try_a_few_tokens(self._model)

    def serve(self, inbox: Inbox, send: Send) -> None:
        def after_layer() -> None:
            self._send_heartbeat(send)  # a long step on a slow machine is no stall
            self._use_cores()

        self._model.after_layer = after_layer
        while True:
            # Between steps, take in all that has arrived. With nothing to run, sleep until something does.
            try:
                while True:
                    self._receive(*inbox.get(timeout=self._poll_timeout_s()), send)
            except Empty:
                self._use_cores()
                began = time.monotonic()
                for job_id, output in self._engine.step().outputs:
                    send(job_id, output)
                self._busy_s += time.monotonic() - began
            self._use_cores()
            self._send_heartbeat(send)

    def _use_cores(self) -> None:
        """A light step gains less from a thread than it loses whenever the output screen takes that core."""
        scheduler = self._engine.scheduler
        jobs = scheduler.running or scheduler.queue.jobs  # an idle engine's next step starts those that wait
        if sum(job.pending for job in jobs) >= _HEAVY_STEP_TOKENS:
            self._spare_core.check()
        else:
            self._spare_core.give_back()

    def _send_heartbeat(self, send: Send) -> None:
        if time.monotonic() - self._heartbeat_at > _HEARTBEAT_S or not self._engine.busy:
            self._heartbeat_at = time.monotonic()
            send(NOBODY, self._stats())

    def _stats(self) -> EngineStats:
        scheduler = self._engine.scheduler
        device = self.facts.device
        kv_share = scheduler.blocks.held_share
        gpu_bytes = 0 if device == "cpu" else torch.cuda.memory_reserved(device)
        return EngineStats(
            len(scheduler.queue.jobs), len(scheduler.running), kv_share, self._busy_s, gpu_bytes
        )

    def _poll_timeout_s(self) -> float | None:
        if self._engine.scheduler.running:
            return 0
        if self._engine.scheduler.queue.jobs:
            return 0.001  # a policy may be holding them back until a set time
        return 0.02 if self._engine.busy else None  # spare jobs that were put aside

    def _receive(self, job_id: int, message: Submit | Cancel | PreemptSpare, send: Send) -> None:
        if isinstance(message, PreemptSpare):
            self._engine.scheduler.preempting_spare = message.on
            return
        if isinstance(message, Cancel):
            if finished := self._engine.cancel(job_id):
                send(job_id, finished)
                self._send_heartbeat(send)  # there may be no further step
            return
        if message.tuning and not (message.tuning.weights or message.tuning.id in self._engine.adapters):
            send(job_id, WeightsWanted())
            return
        try:
            if message.speculation == "draft" and self._engine.draft is None:
                self._load_draft(send)
            self._engine.add(job_id, message)
        except WorkbenchError as error:
            send(job_id, Failure(str(error), type(error)))

    def _load_draft(self, send: Send) -> None:
        """Loading holds up every job, but it is not a stall."""
        folder = fetch_model(self._settings.small_model, lambda progress: None, read_config)
        with ThreadPoolExecutor(1) as loader:
            loading = loader.submit(load_and_try, folder, self._settings)
            while wait([loading], _HEARTBEAT_S).not_done:
                self._send_heartbeat(send)
        self._engine.draft_with(loading.result())
