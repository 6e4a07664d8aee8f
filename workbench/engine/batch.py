"""A step's tokens, packed for the model.

Sequences are not padded to one length. Their tokens lie end to end, as the rows of one matrix:

    sequence    A    B  B  B    C   C   C
    position    17   0  1  2    40  41  42      A decodes, B's prompt is read, and C has two draft tokens
    row         0    1  2  3    4   5   6
    logits      *          *    *   *   *

Every row goes through every layer, but the vocabulary is large, so logits are made only for the rows after
which a token is chosen: a sequence's last token, and each of its drafts.
"""

from collections.abc import Collection

import numpy as np

from workbench.engine.adapters import Adapter
from workbench.engine.job import Slice
from workbench.engine.sampler import DraftToken, SampleRow
from workbench.engine.sequence import TokenSequence


class PackedBatch:
    def __init__(self, end_tokens: Collection[int]) -> None:
        self._end_tokens = end_tokens

        # For the model.
        self.tokens: list[int] = []
        self.logit_rows: list[int] = []
        self.adapter_rows: list[tuple[Adapter, slice]] = []
        self.image_rows: dict[int, np.ndarray] = {}

        # For the sampler.
        self.sample_rows: list[SampleRow] = []  # one for each row of logits
        self.logits_of: dict[TokenSequence, slice] = {}  # which of those rows are each sequence's

    def add_padding(self) -> None:
        """It is computed like any other token, and thrown away."""
        self.tokens.append(0)

    def add(self, sequence: TokenSequence, piece: Slice, drafts: list[DraftToken]) -> None:
        first_row = len(self.tokens)
        self.tokens += sequence.tokens[piece.start : piece.end]
        for draft in drafts:
            self.tokens.append(draft.token)
        end_row = len(self.tokens)

        if sequence.adapter:
            self._add_adapter_rows(sequence.adapter, first_row, end_row)

        if sequence.image_embeddings:
            for row, position in enumerate(range(piece.start, piece.end), start=first_row):
                if position in sequence.image_embeddings:
                    self.image_rows[row] = sequence.image_embeddings[position]

        if piece.writes:
            choices = len(drafts) + 1
            first_choice = len(self.logit_rows)
            self.logits_of[sequence] = slice(first_choice, first_choice + choices)
            self.logit_rows += range(end_row - choices, end_row)
            self.sample_rows += sequence.sample_rows(drafts, self._end_tokens)

    def _add_adapter_rows(self, adapter: Adapter, first_row: int, end_row: int) -> None:
        """Neighbours with the same adapter are joined, so that one multiplication corrects them all."""
        if self.adapter_rows:
            previous, its_rows = self.adapter_rows[-1]
            if previous is adapter and its_rows.stop == first_row:
                self.adapter_rows[-1] = (adapter, slice(its_rows.start, end_row))
                return
        self.adapter_rows.append((adapter, slice(first_row, end_row)))
