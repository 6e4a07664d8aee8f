"""Point at the sentence that seems to make each point of a rubric. It is a hint, and never a mark.

Nearness of embeddings measures topic, so "never cache" looks much like "always cache". The reader decides.
"""

from collections.abc import Mapping

from workbench.core.words import sentences
from workbench.workers.models import Embedder

_NEAR_ENOUGH = 0.4
_MOST_SENTENCES = 200


def hints(notes: str, points: Mapping[str, str], embedder: Embedder) -> dict[str, str]:
    lines = [line[start:end].strip() for line in notes.splitlines() for start, end in sentences(line)]
    if not (written := lines[:_MOST_SENTENCES]):
        return {}
    theirs = embedder.embed(written)
    by_name, by_reasoning = (
        embedder.embed(texts) @ theirs.T
        for texts in (list(points), [f"{p}. {why}" for p, why in points.items()])
    )
    nearness = by_name.clip(min=by_reasoning)
    return {
        point: written[row.argmax()]
        for point, row in zip(points, nearness, strict=True)
        if row.max() >= _NEAR_ENOUGH
    }
