"""Check that a similar prompt really asks the same thing.

Embeddings measure topic, not meaning: "enable" and "disable", or 12 and 13, lie almost on top of each
other. So nearness only nominates a candidate. Rules look for the differences that models overlook, and
then a model that reads both prompts together must find that each implies the other.

That model is a cross-encoder trained on natural language inference. An embedder sums each text up alone, in
one vector. A cross-encoder's attention runs across both texts, so it can notice the one word that differs.
It needs a forward pass for each pair, which is why it sees only a few candidates.
"""

from dataclasses import dataclass

from workbench.cache.rules import objection
from workbench.workers.models import Verifier

ENTAILMENT_THRESHOLD = 0.3


@dataclass(frozen=True)
class Check:
    objection: str | None
    entailment: float | None = None


def verify(prompt: str, candidate: str, verifier: Verifier) -> Check:
    if reason := objection(prompt, candidate):
        return Check(reason)
    entailment = mutual_entailment(prompt, candidate, verifier)
    doubt = "the verifier's model doubts that each implies the other"
    return Check(None if entailment >= ENTAILMENT_THRESHOLD else doubt, entailment)


def mutual_entailment(a: str, b: str, verifier: Verifier) -> float:
    """Both ways, since "a red car" implies "a car" and yet asks for something narrower."""
    return min(verifier.entailment([(a, b), (b, a)]))
