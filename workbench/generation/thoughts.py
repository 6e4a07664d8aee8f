"""A reasoning model thinks first, between <think> and </think>. That is billed, and not shown."""

_OPENING = "<think>"
_CLOSING = "</think>"


class Thoughts:
    """Takes an answer piece by piece, where a tag may be split over several."""

    def __init__(self, prompt_end: str = "") -> None:
        """Some templates write the opening tag themselves."""
        self._held = _OPENING if prompt_end.rstrip().endswith(_OPENING) else ""
        self._thinking = False
        self._has_thought = False
        self._answering = False
        self._pieces = 0
        self.tokens = 0  # that went on thinking

    def shown(self, text: str) -> str:
        """What the reader may see, now that this piece has come."""
        if self._answering:
            return text
        self._held += text
        self._pieces += 1
        if not self._has_thought and self._held.lstrip().startswith(_OPENING):
            self._thinking = True
            self._has_thought = True
        if self._thinking:
            _, closed, after = self._held.partition(_CLOSING)
            # Of the thoughts, only as much is kept as could be the start of the closing tag.
            self._held = after if closed else self._held[-len(_CLOSING) :]
            self._thinking = not closed
            self.tokens = self._pieces
        if self._thinking or _OPENING.startswith(self._held.lstrip()):
            return ""
        self._answering = True
        return self._held.lstrip() if self._has_thought else self._held

    def rest(self) -> str:
        """What was held back as the possible start of a tag."""
        return "" if self._answering or self._has_thought else self._held
