"""Whisper and Piper, as services. Each has a worker to itself, so that hearing never waits for speaking."""

import functools
import json
from itertools import pairwise
from pathlib import Path
from typing import Any

import av
import numpy as np

from workbench.core.conversation import SAMPLE_RATE, Word
from workbench.core.errors import InvalidInput, ModelUnavailable, WorkbenchError
from workbench.core.machine import usable_cores
from workbench.engine.config import read_json
from workbench.settings import Settings
from workbench.workers.hub import fetch_file
from workbench.workers.protocol import Failure, Inbox, Send

_WHISPERS_RATE = 16_000


class _Service:
    facts = None

    def serve(self, inbox: Inbox, send: Send) -> None:
        while True:
            call_id, inputs = inbox.get()
            try:
                send(call_id, self._answer(*inputs))
            except WorkbenchError as error:
                send(call_id, Failure(str(error), type(error)))

    def _answer(self, content: Any, how: Any) -> Any:
        raise NotImplementedError


class ListeningService(_Service):
    @staticmethod
    def check(folder: Path) -> None:
        if (kind := read_json(folder / "config.json").get("model_type")) != "whisper":
            raise ModelUnavailable(f"This model's architecture is {kind}, and transcription needs whisper.")

    def __init__(self, folder: Path, settings: Settings) -> None:
        import transformers  # not at the top, since speaking needs no torch

        from workbench.engine.cores import limit_threads
        from workbench.engine.devices import choose_device

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        limit_threads(settings)
        self._processor: Any = transformers.WhisperProcessor.from_pretrained(folder)
        self._model: Any = transformers.WhisperForConditionalGeneration.from_pretrained(folder)
        self._model.requires_grad_(False).to(choose_device(settings))

    def try_out(self) -> None:
        self._answer(np.zeros(SAMPLE_RATE // 4, np.int16), ("", False))

    def _answer(self, content: np.ndarray, how: tuple[str, bool]) -> tuple[str, str, list[Word]]:
        """`how` is the language's code or name, if that is known, and whether to time the words."""
        import torch
        from transformers.models.whisper.tokenization_whisper import TO_LANGUAGE_CODE

        named, timed = how
        sound = _resampled(content, SAMPLE_RATE, _WHISPERS_RATE).astype(np.float32) / 2**15
        features = self._processor(sound, sampling_rate=_WHISPERS_RATE, return_tensors="pt").input_features
        heard = self._model.get_encoder()(features.to(self._model.device, self._model.dtype))
        name = named.strip().lower()
        language = TO_LANGUAGE_CODE.get(name, name.partition("-")[0])
        options: dict[str, Any] = {}
        known = getattr(self._model.generation_config, "lang_to_id", None)  # English-only models have none
        if known:
            if not language:
                marker = self._processor.decode(self._model.detect_language(encoder_outputs=heard))
                language = marker[2:-2]  # from <|en|>
            if f"<|{language}|>" not in known:
                raise InvalidInput(
                    f"language must be one that Whisper knows, such as en or English, not {named[:20]!r}."
                )
            options = {"language": language, "task": "transcribe"}
        most = 16 + 12 * len(content) // SAMPLE_RATE  # faster than anyone talks, and a stop to its loops
        if timed:  # by aligning the decoder's attention with the sound
            frames = torch.arange(features.shape[-1])[None] < 100 * len(content) / SAMPLE_RATE
            options |= {"return_token_timestamps": True, "attention_mask": frames.long()}
        made = self._model.generate(encoder_outputs=heard, max_new_tokens=most, **options)
        tokens = (made["sequences"] if timed else made)[0].tolist()
        words = self._words(tokens, made["token_timestamps"][0].tolist()) if timed else []
        return self._processor.decode(tokens, skip_special_tokens=True).strip(), language or "en", words

    def _words(self, tokens: list[int], ends: list[float]) -> list[Word]:
        """A word begins with a token that begins with a space, and when the token before that ended."""
        spell = functools.partial(self._processor.decode, skip_special_tokens=True)
        spoken = [at for at, token in enumerate(tokens) if spell([token])]
        starts = [at for at in spoken if at == spoken[0] or spell([tokens[at]]).startswith(" ")]
        return [
            Word(spell(tokens[first:after]).strip(), ends[first - 1] if first else 0.0, ends[after - 1])
            for first, after in pairwise([*starts, *(at + 1 for at in spoken[-1:])])
        ]


class SpeakingService(_Service):
    def __init__(self, _folder: Path, settings: Settings) -> None:
        import onnxruntime
        import piper

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = settings.threads or min(4, max(1, usable_cores() - 1))
        model, config = (_voice_file(settings.piper_voice, ending) for ending in ("", ".json"))
        session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        self._voice = piper.PiperVoice(session, piper.PiperConfig.from_dict(json.loads(config.read_bytes())))
        # Piper's noise varies each reading, and with it what Whisper hears. A lab's runs must be comparable.
        self._manner = functools.partial(piper.SynthesisConfig, noise_scale=0, noise_w_scale=0)

    def _answer(self, content: str, how: float) -> np.ndarray:
        """Text and its speed, to samples that end in a short pause."""
        chunks = self._voice.synthesize(
            content, self._manner(length_scale=self._voice.config.length_scale / how)
        )
        sounds = [_resampled(chunk.audio_int16_array, chunk.sample_rate, SAMPLE_RATE) for chunk in chunks]
        return np.concatenate([*sounds, np.zeros(int(SAMPLE_RATE / 8 / how), np.int16)])


def _voice_file(voice: str, ending: str) -> Path:
    if voice.endswith(".onnx"):
        return Path(voice + ending).expanduser()
    parts = voice.split("-")
    if len(parts) != 3:
        raise ModelUnavailable(
            "WORKBENCH_PIPER_VOICE takes a name such as en_US-ljspeech-medium, or an .onnx file."
        )
    return fetch_file(
        "rhasspy/piper-voices", "/".join([voice.partition("_")[0], *parts, f"{voice}.onnx{ending}"])
    )


def _resampled(samples: np.ndarray, rate: int, wanted: int) -> np.ndarray:
    frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples)[None], "s16", "mono")
    frame.sample_rate = rate
    resampler = av.AudioResampler("s16", "mono", wanted)
    frames = [*resampler.resample(frame), *resampler.resample(None)]
    return np.concatenate([np.zeros(0, np.int16), *(part.to_ndarray()[0] for part in frames)])
