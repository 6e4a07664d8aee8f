"""Rows read from disk one by one are the rows of the table."""

import random

import pytest
import torch
from safetensors.torch import save_file

from workbench.engine.embedding_table import EmbeddingTable


def saved_between_others(table, path):
    save_file({"before": torch.ones(7), "table": table, "trailing": torch.ones(99, dtype=table.dtype)}, path)
    return EmbeddingTable(path, "table")


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_any_tokens_get_their_own_rows(tmp_path, dtype):
    table = torch.randn(50, 12, generator=torch.Generator().manual_seed(0)).to(dtype)
    on_disk = saved_between_others(table, tmp_path / "model.safetensors")
    tokens = [0, 49, *random.Random(0).choices(range(50), k=80)]
    assert torch.equal(on_disk[tokens], table[tokens])


@pytest.mark.parametrize("token", [-1, 50])
def test_a_token_outside_the_table_reads_no_other_tensor(tmp_path, token):
    on_disk = saved_between_others(torch.zeros(50, 12), tmp_path / "model.safetensors")
    with pytest.raises(IndexError, match="not among"):
        on_disk[[token]]
