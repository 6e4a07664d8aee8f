"""A chat model's engine, as a service inside a worker."""

import time
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from queue import Empty

import torch

from workbench.engine.engine import Engine
from workbench.engine.loading import limit_threads, load_model
from workbench.engine.messages import Cancel, GiveWay, Submit, Vitals, WeightsWanted
from workbench.engine.policies import BatchingPolicy
from workbench.errors import WorkbenchError
from workbench.settings import Settings
from workbench.workers.hub import fetch_model
from workbench.workers.protocol import NOBODY, Failure, Inbox, Send

_PULSE_S = 0.1


class GenerationService:
    def __init__(self, folder: Path, settings: Settings, policy: BatchingPolicy) -> None:
        limit_threads(settings)
        self._settings = settings
        self._model = load_model(folder, settings)
        self._engine = Engine(self._model, policy, settings.kv_cache_mb * 2**20)
        self.facts, self._busy_s, self._pulsed_at = self._engine.facts, 0.0, 0.0

    def serve(self, inbox: Inbox, send: Send) -> None:
        self._model.after_layer = lambda: self._pulse(send)  # a long step on a slow machine is no stall
        while True:
            # Between steps, take in all that has arrived. With nothing to run, sleep until something does.
            try:
                while True:
                    self._receive(*inbox.get(timeout=self._patience()), send)
            except Empty:
                began = time.monotonic()
                for job_id, output in self._engine.step().outputs:
                    send(job_id, output)
                self._busy_s += time.monotonic() - began
            self._pulse(send)

    def _pulse(self, send: Send) -> None:
        if time.monotonic() - self._pulsed_at > _PULSE_S or not self._engine.busy:
            self._pulsed_at = time.monotonic()
            send(NOBODY, self._vitals())

    def _vitals(self) -> Vitals:
        scheduler, device = self._engine.scheduler, self.facts.device
        kv_share = scheduler.blocks.held_share
        gpu_bytes = 0 if device == "cpu" else torch.cuda.memory_reserved(device)
        return Vitals(len(scheduler.queue.jobs), len(scheduler.running), kv_share, self._busy_s, gpu_bytes)

    def _patience(self) -> float | None:
        if self._engine.scheduler.running:
            return 0
        if self._engine.scheduler.queue.jobs:
            return 0.001  # a policy may be holding them back until a set time
        return 0.02 if self._engine.busy else None  # spare jobs that were put aside

    def _receive(self, job_id: int, message: Submit | Cancel | GiveWay, send: Send) -> None:
        if isinstance(message, GiveWay):
            self._engine.scheduler.giving_way = message.on
            return
        if isinstance(message, Cancel):
            if finished := self._engine.cancel(job_id):
                send(job_id, finished)
                self._pulse(send)  # there may be no further step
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
        folder = fetch_model(self._settings.small_model, lambda progress: None)
        with ThreadPoolExecutor(1) as loader:
            loading = loader.submit(load_model, folder, self._settings)
            while wait([loading], _PULSE_S).not_done:
                self._pulse(send)
        self._engine.draft_with(loading.result())
