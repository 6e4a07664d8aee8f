"""The knobs of the RAG page. Most are a request's or a collection's own, regrouped by tab."""

from collections.abc import Iterator
from typing import Any, Literal

from workbench.core.indexing import Indexing
from workbench.core.knobs import Knobs
from workbench.core.knobset import KnobSet, Moot, borrowed, knob


class RagKnobs(KnobSet):
    # fmt: off
    corpus: Literal["handbook", "my uploads"] = knob(
        "handbook", "documents", "Documents",
        "What to search. Your uploads are private to this browser.")
    chunk_by: Literal["structure", "tokens"] = borrowed(Indexing, "chunk_by", "chunks")
    chunk_tokens: int = borrowed(Indexing, "chunk_tokens", "chunks")
    overlap_tokens: int = borrowed(Indexing, "overlap_tokens", "chunks")

    search: Literal["fused", "dense", "bm25"] = borrowed(Knobs, "search", "search")
    expansion: bool = borrowed(Knobs, "expansion", "search")
    rerank: Literal["never", "close calls", "always"] = borrowed(Knobs, "rerank", "search", default="always")
    rerank_budget_ms: int = borrowed(Knobs, "rerank_budget_ms", "search", default=250)
    top_k: int = borrowed(Knobs, "top_k", "search")
    min_relevance: float = borrowed(Knobs, "min_relevance", "choosing")
    passage_budget: int = borrowed(Knobs, "passage_budget", "choosing")
    drop_duplicates: bool = borrowed(Knobs, "drop_duplicates", "choosing")
    only_sources: tuple[str, ...] = borrowed(Knobs, "only_sources", "choosing")
    index: Literal["flat", "hnsw", "ivf-pq"] = borrowed(Knobs, "index", "choosing")

    model: Literal["small", "large"] = knob(
        "large", "answer", "Model",
        "The model that answers.")
    quote: Literal["auto", "always", "never"] = borrowed(Knobs, "quote", "answer")
    key_sentence: bool = borrowed(Knobs, "key_sentence", "answer")
    require_source: bool = borrowed(Knobs, "require_source", "answer")

    answering: bool = knob(
        False, "score", "Score the model's answers too",
        "Each setting then takes about a second per question.")

    vectors: int = knob(
        20_000, "indexes", "Vectors",
        "Random mixes of the passages' own vectors.", "vectors", 1000, ge=1000, le=200_000)
    # fmt: on

    def moot(self) -> Iterator[Moot]:
        is_as_shipped = self.corpus == "handbook" and all(
            getattr(self, name) == self.specs()[name].default for name in self.in_group("chunks")
        )
        if not is_as_shipped:
            yield Moot(["expansion"], "only the handbook, as it is usually cut, has stored questions")

    def of(self, kind: type[KnobSet]) -> dict[str, Any]:
        return {name: value for name, value in self if name in kind.specs()}
