"""Turn tokens into text as they come, without ever releasing half a character or part of a stop string."""

from collections.abc import Sequence

from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

from workbench.engine.loops import LoopGuard


class TextStream:
    def __init__(
        self,
        tokenizer: Tokenizer,
        stop: Sequence[str],
        written: Sequence[int] = (),
        loops: LoopGuard | None = None,
    ) -> None:
        self._tokenizer = tokenizer
        self._stop = stop
        self._loops = loops
        # An emoji spans several byte tokens. The decoder waits until it has them all.
        self._decoder = DecodeStream(list(written) or None, skip_special_tokens=True)
        self._held = ""
        self._met_stop_string = False
        if loops and written:
            loops.push(tokenizer.decode(list(written)))
            loops.flush()  # the reader has that text already

    @property
    def looped(self) -> bool:
        return bool(self._loops and self._loops.stopped)

    @property
    def stopped(self) -> bool:
        return self._met_stop_string or self.looped

    def push(self, token: int) -> str:
        text = self._decoder.step(self._tokenizer, token) or ""
        text = self._up_to_stop_string(self._held + text)
        return self._loops.push(text) if self._loops else text

    def flush(self) -> str:
        """The answer is over, so what looked like the start of a stop string was not one."""
        held = self._held
        self._held = ""
        return self._loops.push(held) + self._loops.flush() if self._loops else held

    def _up_to_stop_string(self, text: str) -> str:
        starts = [text.index(stop) for stop in self._stop if stop in text]
        if starts:
            self._held = ""
            self._met_stop_string = True
            return text[: min(starts)]

        # Hold back the longest tail that could still grow into a stop string.
        cut = 0
        while cut < len(text) and not any(stop.startswith(text[cut:]) for stop in self._stop):
            cut += 1
        self._held = text[cut:]
        return text[:cut]
