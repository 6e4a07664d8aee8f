"""A model's table of token embeddings, left on disk.

The table has a row for every token of the vocabulary, which makes it half of a small encoder. But it is only
looked up and never multiplied by, so a step needs just one row for each of its tokens. To map the file would
bring in megabytes around each of those rows, and soon the whole table. So they are read one by one.

A safetensors file is the length of its header in 8 bytes, the header as JSON, and then the tensors' bytes.
"""

import json
import threading
import weakref
from collections.abc import Sequence
from pathlib import Path

import torch
from safetensors import safe_open

_LENGTH_BYTES = 8


class EmbeddingTable:
    def __init__(self, path: Path, name: str) -> None:
        table = safe_open(path, "pt").get_tensor(name)  # mapped, and never read
        self._rows, self._width = table.shape
        self._dtype = table.dtype
        self._row_bytes = self._width * table.element_size()

        # It stays open, so the rows still belong with the other weights if the file is replaced.
        self._file = path.open("rb", buffering=0)
        weakref.finalize(self, self._file.close)
        self._reading = threading.Lock()

        header_bytes = int.from_bytes(self._file.read(_LENGTH_BYTES), "little")
        header = json.loads(self._file.read(header_bytes))
        offset, _ = header[name]["data_offsets"]
        self._start = _LENGTH_BYTES + header_bytes + offset

    def __getitem__(self, tokens: Sequence[int]) -> torch.Tensor:
        """The rows of these tokens: (tokens, width)."""
        rows = bytearray()
        with self._reading:
            for token in tokens:
                if not 0 <= token < self._rows:  # it would read some other tensor
                    raise IndexError(f"Token {token} is not among the table's {self._rows:,}.")
                self._file.seek(self._start + token * self._row_bytes)
                rows += self._file.read(self._row_bytes)
        return torch.frombuffer(rows, dtype=self._dtype).view(len(tokens), self._width)
