"""DraftToken a request's next few tokens cheaply, so that the model can check them all in one step.

Checking five tokens costs little more than writing one, since either reads the weights once. The
draft tokens come from a smaller model, or from an n-gram of earlier text that the answer is repeating.
"""

from collections.abc import Mapping

from workbench.engine.job import Slice
from workbench.engine.model import Llama
from workbench.engine.sampler import DraftToken, SampleRow, sample
from workbench.engine.sequence import TokenSequence

_MOST_CATCH_UP = 256  # tokens of a prompt that the draft model reads in one step


def propose_from_ngrams(tokens: list[int], count: int) -> list[DraftToken]:
    """Find where the last few tokens appeared before, and propose that the same will follow."""
    earlier = [at for at in range(len(tokens) - 2, 0, -1) if tokens[at] == tokens[-1]]
    for length in (3, 2):
        for at in earlier:
            if at + 1 >= length and tokens[at + 1 - length : at + 1] == tokens[-length:]:
                return [DraftToken(token) for token in tokens[at + 1 : at + 1 + count]]
    return []


class DraftModelProposer:
    """Its KV cache has a block for each of the target's, so one block table serves both."""

    def __init__(self, model: Llama, block_count: int) -> None:
        self._model = model
        self._cache = model.new_cache(block_count)

    def propose(self, wanted: Mapping[TokenSequence, int]) -> dict[TokenSequence, list[DraftToken]]:
        drafts: dict[TokenSequence, list[DraftToken]] = {sequence: [] for sequence in wanted}
        for sequence in wanted:
            if sequence.drafted_in_life != sequence.job.preemptions:  # its blocks have changed hands since
                sequence.drafted = 0
                sequence.drafted_in_life = sequence.job.preemptions

        active = list(wanted)
        while active:
            active = [s for s in self._draft_one(active, drafts) if len(drafts[s]) < wanted[s]]
        return drafts

    def _draft_one(
        self, sequences: list[TokenSequence], drafts: dict[TokenSequence, list[DraftToken]]
    ) -> list[TokenSequence]:
        """One batched step of the draft model. Returns the sequences that had caught up, and so drafted."""
        tokens: list[int] = []
        slices = []
        drafting = {}
        for sequence in sequences:
            known = sequence.tokens + [draft.token for draft in drafts[sequence]]
            piece = Slice(sequence.job, sequence.drafted, min(len(known), sequence.drafted + _MOST_CATCH_UP))
            slices.append(piece)
            tokens += known[piece.start : piece.end]
            sequence.drafted = piece.end
            if piece.end == len(known):
                drafting[len(tokens) - 1] = sequence
        logits = self._model.forward(tokens, slices, self._cache, list(drafting))
        chosen, distributions = sample(
            logits, [SampleRow(s.request.sampling, s.random) for s in drafting.values()]
        )
        for row, sequence in enumerate(drafting.values()):
            drafts[sequence].append(DraftToken(chosen[row], distributions.get(row)))
        return list(drafting.values())
