"""Redact personal data and secrets, in a whole text or in a stream.

Streaming is the hard part: released text cannot be taken back, and an address arrives in pieces. So
text is cut into runs, at characters that no match can contain. A run is judged on itself and on what
precedes it, never on what follows, and only the unfinished run is held back. `redact` is the same
machine fed once, so the two cannot disagree. Both read the text through its escapes.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass

from workbench.safety.detectors import CONTEXT_CHARS, LETTER, find_all
from workbench.safety.escapes import CONTROLS, Label, Reading, Stretch, Unescaper
from workbench.safety.labels import placeholder

# One character for one, so that positions in the folded text hold for the original.
_FOLD = str.maketrans("０１２３４５６７８９＠＋－．‐‑–\u00a0\u202f", "0123456789@+-.---  ")
# A space ends a run unless it may lie inside a grouped number or an IBAN.
_RUN_END = re.compile(
    rf"[^{LETTER}0-9_.%+@:/()=' -]|(?<![0-9)])(?<![0-9] [A-Za-z]{{4}})(?<![A-Z0-9]{{4}} [A-Z0-9]{{4}}) "
)
_WORTH_CHECKING = re.compile(r"[0-9@]|\S{16}")
_WINDOWS_NAME = re.compile(r"(?:\b[A-Z][A-Z0-9-]+|\b[A-Za-z]:(?:\\\S*)?|\\)\\\Z")  # a domain, or a path
_MAY_HOLD_ANY = re.compile(r"[\d@＠]|\S{16}|KEY---")

Labeller = Callable[[str, str], str]  # what to put in place of this kind and value


class StreamRedactor:
    """Redacts text that arrives in pieces. `kinds` grows by one entry for each match released."""

    def __init__(
        self, keep: Callable[[str], bool] = lambda kind: False, label: Labeller = placeholder
    ) -> None:
        self.kinds: list[str] = []
        self._label = label
        self._keep = keep  # kinds to count, but leave in place
        self._unescaper = Unescaper()
        self._in_private_key = False
        self._run = Reading()  # the unfinished one
        self._before_run = ""
        self._recent = ""  # the end of all that was fed, folded

    def feed(self, piece: str) -> str:
        """Take the next piece, and return the redacted text that is now safe to release."""
        return "".join(map(self._take, self._unescaper.feed(piece)))

    def flush(self) -> str:
        """Release what is held back. Call it when the stream has ended."""
        released = "".join(map(self._take, self._unescaper.feed("", last=True)))
        return released + self._end_run()

    def _take(self, stretch: Stretch) -> str:
        offset = len(self._recent)
        folded = self._recent + stretch.plain.translate(_FOLD)
        released = []
        start = 0
        for run_end in _RUN_END.finditer(folded, offset):
            end = run_end.start() - offset
            self._run.add(stretch, start, end)
            released.append(self._end_run())
            released.append(stretch.spelling[end])
            start = end + 1
            self._before_run = folded[max(0, run_end.end() - CONTEXT_CHARS) : run_end.end()]
        self._run.add(stretch, start, len(stretch.plain))
        self._recent = folded[-CONTEXT_CHARS:]
        return "".join(released)

    def _end_run(self) -> str:
        run = self._run
        self._run = Reading()
        plain = run.plain
        if self._in_private_key or plain.startswith("KEY---"):
            return self._inside_private_key(run.written())
        folded = plain.translate(_FOLD)
        if len(plain) < 6 or not _WORTH_CHECKING.search(folded):
            return run.written()
        labels = []
        for start, end, kind in self._matches_in(folded):
            value = plain[start:end]
            if self._keep(kind):
                self.kinds.append(kind)
                continue
            label = self._label(kind, value)
            if label != value:  # or it is a stand-in already
                self.kinds.append(kind)
                labels.append(Label(start, end, label))
        return run.written(labels, self._before_run)

    def _matches_in(self, run: str) -> list[tuple[int, int, str]]:
        r"""Outside JSON, \n is a line break too, unless it lies in a Windows name such as CORP\nora."""
        before = self._before_run
        found = find_all(before, run)
        if not (before.endswith("\\") and run[0] in CONTROLS):
            return found
        is_name = run[0] not in "nt" or _WINDOWS_NAME.search(before)
        if is_name and found and found[0][0] == 0:
            return found
        return find_all(before, " " + run[1:])

    def _inside_private_key(self, run: str) -> str:
        """A key block is the one secret that spans runs."""
        if run.startswith(("KEY---", "-----END")):
            self._in_private_key = bool(re.search(r"-BEGIN [A-Z ]*PRIVATE \Z", self._before_run))
            if self._in_private_key:
                self.kinds.append("SECRET")
            return run
        return "[SECRET]" if run and not self._keep("SECRET") else run


@dataclass(frozen=True)
class Redaction:
    text: str
    kinds: tuple[str, ...]  # one for each match, in order


def redact(
    text: str, keep: Callable[[str], bool] = lambda kind: False, label: Labeller = placeholder
) -> Redaction:
    """Replace each match by its kind, as in "write to [EMAIL]"."""
    if not _MAY_HOLD_ANY.search(text):
        return Redaction(text, ())
    redactor = StreamRedactor(keep, label)
    redacted = redactor.feed(text) + redactor.flush()
    return Redaction(redacted, tuple(redactor.kinds))
