"""How a collection is cut into passages, and how long its documents stay fresh. It is stored with it."""

from typing import Any, Literal

from workbench.core.errors import InvalidInput
from workbench.core.knobset import KnobSet, knob


class Indexing(KnobSet):
    # fmt: off
    chunk_by: Literal["structure", "tokens"] = knob(
        "structure", "chunks", "Cut by",
        "Structure keeps paragraphs, then sentences, whole. Tokens cuts every so many, wherever that falls.")
    chunk_tokens: int = knob(
        224, "chunks", "Chunk size",
        "The longest passage. The default embedder reads 256 tokens, of which up to 32 go to headings.",
        "tokens", 16, ge=16, le=2048)
    overlap_tokens: int = knob(
        32, "chunks", "Overlap",
        "How much of the chunk before is repeated. By structure, only where a paragraph has to be cut.",
        "tokens", 8, ge=0, le=1024)
    max_age_days: float = knob(
        0.0, "freshness", "Stale after",
        "Searches leave out a document that was not ingested or re-indexed for this long. With 0, never.",
        "days", ge=0, le=36_500)
    # fmt: on

    def __init__(self, /, **values: Any) -> None:
        super().__init__(**values)
        if self.overlap_tokens >= self.chunk_tokens:
            raise InvalidInput(
                f"overlap_tokens, {self.overlap_tokens:,}, must be below chunk_tokens, {self.chunk_tokens:,}."
            )
