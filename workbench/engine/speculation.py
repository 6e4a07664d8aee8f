"""Speculative decoding: guess a sequence's next few tokens cheaply, and check them all in one step.

A decode step spends its time reading the weights, and has arithmetic to spare. So reading five tokens costs
little more than reading one, and gives the model's own choice after each of them:

    the step reads       the    cat    sat    in     a        "the" is known, and four are draft tokens
    the model chooses    cat    sat    on     -      -        two are accepted, and the third is corrected

That is three tokens for one step. The choices after a rejected draft were built on it, and are thrown away.
If each of k drafts is accepted with probability a, a step writes 1 + a + a^2 + ... + a^k tokens on average.
The gain shrinks as the batch grows, since a large batch has no arithmetic to spare.

This module has the two proposers. An n-gram lookup costs nothing, and works when the answer repeats earlier
text, as in editing or quoting. A small draft model works on any text, but takes a step of its own for each
token. `sampler` does the checking, in a way that leaves the model's distribution exactly as it was.
"""

from collections.abc import Mapping

from workbench.engine.job import Slice
from workbench.engine.model import Llama
from workbench.engine.sampler import DraftToken, SampleRow, sample
from workbench.engine.sequence import TokenSequence

_MOST_CATCH_UP = 256  # tokens of a prompt that the draft model reads in one step
_NGRAM_LENGTHS = (3, 2)  # the longer a match, the likelier that it goes on the same way


def propose_from_ngrams(tokens: list[int], count: int) -> list[DraftToken]:
    """Find where the last few tokens appeared before, and propose that the same will follow."""
    match_ends = [at + 1 for at in range(len(tokens) - 2, 0, -1) if tokens[at] == tokens[-1]]  # latest first
    for length in _NGRAM_LENGTHS:
        ngram = tokens[-length:]
        for end in match_ends:
            if end >= length and tokens[end - length : end] == ngram:
                return [DraftToken(token) for token in tokens[end : end + count]]
    return []


class DraftModelProposer:
    """Its KV cache has a block for each of the target's, so one block table serves both."""

    def __init__(self, model: Llama, block_count: int) -> None:
        self._model = model
        self._cache = model.new_cache(block_count)

    def propose(self, wanted: Mapping[TokenSequence, int]) -> dict[TokenSequence, list[DraftToken]]:
        """So many draft tokens for each sequence. One whose prompt is still being read may get none."""
        for sequence in wanted:
            if sequence.preemptions_when_drafted != sequence.job.preemptions:
                sequence.num_draft_computed_tokens = 0  # its blocks have changed hands since
                sequence.preemptions_when_drafted = sequence.job.preemptions

        drafts: dict[TokenSequence, list[DraftToken]] = {sequence: [] for sequence in wanted}
        active = list(wanted)
        while active:
            caught_up = self._draft_one(active, drafts)
            active = [sequence for sequence in caught_up if len(drafts[sequence]) < wanted[sequence]]
        return drafts

    def _draft_one(
        self, sequences: list[TokenSequence], drafts: dict[TokenSequence, list[DraftToken]]
    ) -> list[TokenSequence]:
        """One batched step of the draft model. Returns the sequences that had caught up, and so drafted."""
        # pack whatever the draft model has yet to read
        tokens: list[int] = []
        slices: list[Slice] = []
        logit_rows: list[int] = []
        caught_up: list[TokenSequence] = []
        for sequence in sequences:
            known = sequence.tokens + [draft.token for draft in drafts[sequence]]
            start = sequence.num_draft_computed_tokens
            end = min(len(known), start + _MOST_CATCH_UP)
            slices.append(Slice(sequence.job, start, end))
            tokens += known[start:end]
            sequence.num_draft_computed_tokens = end
            if end == len(known):
                logit_rows.append(len(tokens) - 1)
                caught_up.append(sequence)

        # forward and sample. Each draft keeps its distribution, which verifying it needs.
        logits = self._model.forward(tokens, slices, self._cache, logit_rows)
        rules = [SampleRow(sequence.request.sampling, sequence.random) for sequence in caught_up]
        chosen, distributions = sample(logits, rules)
        for row, sequence in enumerate(caught_up):
            drafts[sequence].append(DraftToken(chosen[row], distributions.get(row)))
        return caught_up
