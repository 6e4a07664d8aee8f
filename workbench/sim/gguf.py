"""The header of a GGUF file, which is how llama.cpp and Ollama store a model.

It has the model's sizes, and then each tensor's name, dimensions and type. That is all an estimate needs, so
the weights that follow are never read. The sizes are put into the words of a config.json, and read as one.
"""

import math
import struct
from typing import Any, BinaryIO, NamedTuple

from workbench.core.errors import InvalidInput
from workbench.sim.precision import Format, Part, Storage

MAGIC = b"GGUF"
MAX_HEADER_BYTES = 64 * 2**20  # nearly all of it is the tokeniser

# By ggml's number for a type: our nearest format, and the weights and the bytes in one block.
TYPES: dict[int, tuple[Format, int, int]] = {
    0: ("fp16", 1, 4), 1: ("fp16", 1, 2), 2: ("int4", 32, 18), 3: ("int4", 32, 20), 6: ("int5", 32, 22),
    7: ("int5", 32, 24), 8: ("int8", 32, 34), 10: ("int2", 256, 84), 11: ("int3", 256, 110),
    12: ("int4", 256, 144), 13: ("int5", 256, 176), 14: ("int6", 256, 210), 16: ("int2", 256, 66),
    17: ("int2", 256, 74), 18: ("int3", 256, 98), 19: ("int2", 256, 50), 20: ("int4", 32, 18),
    21: ("int3", 256, 110), 22: ("int2", 256, 82), 23: ("int4", 256, 136), 29: ("int2", 256, 56),
    30: ("bf16", 1, 2), 34: ("int2", 256, 54), 35: ("int2", 256, 66), 39: ("mxfp4", 32, 17),
    40: ("fp4", 64, 36),
}  # fmt: skip
# llama.cpp's name for each family that the keys below describe in full, and its model_type.
_FAMILIES = {
    **{name: name for name in ("llama", "qwen2", "qwen3", "gemma", "gemma2", "gemma3", "phi3", "granite")},
    **{name: name for name in ("olmo", "olmoe", "smollm3", "starcoder2", "cohere2", "glm4")},
    "qwen2moe": "qwen2_moe",
    "qwen3moe": "qwen3_moe",
    "gpt-oss": "gpt_oss",
    "command-r": "cohere",
}
_KEYS = {
    "block_count": "num_hidden_layers",
    "embedding_length": "hidden_size",
    "feed_forward_length": "intermediate_size",
    "context_length": "max_position_embeddings",
    "attention.head_count": "num_attention_heads",
    "attention.head_count_kv": "num_key_value_heads",
    "attention.key_length": "head_dim",
    "attention.sliding_window": "sliding_window",
    "expert_count": "num_local_experts",
    "expert_used_count": "num_experts_per_tok",
    "expert_feed_forward_length": "moe_intermediate_size",
    "expert_shared_feed_forward_length": "shared_expert_intermediate_size",
}
_NUMBERS = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}
_STRING = 8
_ARRAY = 9
_MOST_ENTRIES = 100_000
_MOST_STRINGS = 2_000_000


class Tensor(NamedTuple):
    name: str
    dimensions: tuple[int, ...]
    storage: Storage

    @property
    def parameters(self) -> int:
        return math.prod(self.dimensions)


class Header(NamedTuple):
    values: dict[str, Any]
    tensors: list[Tensor]

    def config(self) -> dict[str, Any]:
        family = str(self.values.get("general.architecture"))[:60]
        if family not in _FAMILIES:
            raise InvalidInput(
                f"GGUF files of the architecture {family!r} are not read. Give the model's config.json and a "
                f"precision. These are read: {', '.join(sorted(_FAMILIES))}."
            )
        by_name = {tensor.name: tensor for tensor in self.tensors}
        if "token_embd.weight" not in by_name:
            raise InvalidInput(
                "The GGUF file has no embedding table. It may be an adapter, or part of a model."
            )
        return {
            **{ours: self.values.get(f"{family}.{theirs}") for theirs, ours in _KEYS.items()},
            "model_type": _FAMILIES[family],
            "vocab_size": by_name["token_embd.weight"].dimensions[-1],
            "tie_word_embeddings": "output.weight" not in by_name,
        }

    def matrices(self, has_experts: bool) -> list[tuple[Part, float, Storage]]:
        def part(name: str) -> Part:
            if name in ("token_embd.weight", "output.weight"):
                return "table"
            is_mlp = "_exps" in name if has_experts else ".ffn_" in name and "norm" not in name
            return "mlp" if is_mlp else "other"

        return [(part(tensor.name), tensor.parameters, tensor.storage) for tensor in self.tensors]


def read_header(file: BinaryIO) -> Header:
    reader = _Reader(file)
    if file.read(len(MAGIC)) != MAGIC:
        raise InvalidInput("That is not a GGUF file. If it is only a few lines of text, its download failed.")
    if (version := reader.number("I")) not in (2, 3):
        raise InvalidInput(f"The GGUF file is of version {version}, and only 2 and 3 are read.")
    tensors = reader.count(_MOST_ENTRIES)
    values = {reader.text(): reader.value() for _ in range(reader.count(_MOST_ENTRIES))}
    return Header(values, [reader.tensor() for _ in range(tensors)])


class _Reader:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._left = MAX_HEADER_BYTES

    def take(self, size: int) -> bytes:
        self._left -= size
        if self._left < 0:
            raise InvalidInput(f"The GGUF file is damaged: its header is over {MAX_HEADER_BYTES >> 20} MB.")
        data = self._file.read(size)
        if len(data) < size:
            raise InvalidInput("The GGUF file is cut short: it ends within its header.")
        return data

    def number(self, code: str) -> Any:
        return struct.unpack(f"<{code}", self.take(struct.calcsize(code)))[0]

    def count(self, most: int, code: str = "Q") -> int:
        count: int = self.number(code)
        if count > most:
            raise InvalidInput(f"The GGUF file is damaged: it has a list of {count:,} entries.")
        return count

    def text(self) -> str:
        return self.take(self.number("Q")).decode(errors="replace")

    def value(self) -> Any:
        """A list is passed over, and stands as an empty one. Only the tokeniser's are of any length."""
        kind = self.number("I")
        if kind == _STRING:
            return self.text()
        if kind != _ARRAY:
            return self.number(self._code(kind))
        kind = self.number("I")
        if kind == _STRING:
            for _ in range(self.count(_MOST_STRINGS)):
                self.text()
        else:
            self.take(self.number("Q") * struct.calcsize(self._code(kind)))
        return []

    def tensor(self) -> Tensor:
        name = self.text()
        dimensions = tuple(self.number("Q") for _ in range(self.count(4, "I")))
        kind = self.number("I")
        self.number("Q")  # where its weights begin
        if not dimensions or not all(dimensions):
            raise InvalidInput(f"The GGUF file is damaged: the tensor {name[:60]!r} is empty.")
        if kind not in TYPES:
            raise InvalidInput(
                f"The GGUF tensor {name[:60]!r} is of ggml's type {kind}, which is not modelled."
            )
        stored, weights, size = TYPES[kind]
        return Tensor(name, dimensions, Storage(stored, size / weights))

    @staticmethod
    def _code(kind: int) -> str:
        if kind not in _NUMBERS:
            raise InvalidInput(f"The GGUF file is damaged: it has a value of the unknown type {kind}.")
        return _NUMBERS[kind]
