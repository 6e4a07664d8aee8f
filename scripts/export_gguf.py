"""Save a SmolLM2 model in llama.cpp's format, to time it there or to serve it as a remote backend.

python scripts/export_gguf.py HuggingFaceTB/SmolLM2-135M-Instruct small.gguf Q8_0
"""

import sys
from pathlib import Path

import gguf
import numpy as np
from safetensors import safe_open
from tokenizers import Tokenizer

from workbench.engine.config import ModelConfig, read_config
from workbench.workers.hub import fetch_model


def export(source: str, target: Path, number_format: str) -> None:
    folder = fetch_model(source, lambda progress: None)
    config = read_config(folder)
    writer = gguf.GGUFWriter(target, "llama")
    _describe_shape(writer, config)
    _describe_vocabulary(writer, folder)

    their_names = gguf.TensorNameMap(gguf.MODEL_ARCH.LLAMA, config.layers)
    stored = safe_open(folder / "model.safetensors", "pt")
    for name in stored.keys():
        values = stored.get_tensor(name).float().numpy()
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            values = values[_pairs_side_by_side(len(values), config.head_size)]
        kind = gguf.GGMLQuantizationType[number_format if values.ndim > 1 else "F32"]
        their_name = f"{their_names[name.removesuffix('.weight')]}.weight"
        writer.add_tensor(their_name, gguf.quantize(values, kind), raw_dtype=kind)

    for write in (writer.write_header_to_file, writer.write_kv_data_to_file, writer.write_tensors_to_file):
        write()
    writer.close()


def _pairs_side_by_side(rows: int, head_size: int) -> np.ndarray:
    """RoPE turns row i of a head with row i + half. llama.cpp wants each such pair to be neighbours."""
    head, place = np.divmod(np.arange(rows), head_size)
    return np.asarray(head * head_size + place // 2 + place % 2 * (head_size // 2))


def _describe_shape(writer: gguf.GGUFWriter, config: ModelConfig) -> None:
    counts = {
        "block_count": config.layers,
        "context_length": config.max_context,
        "embedding_length": config.width,
        "feed_forward_length": config.mlp_width,
        "attention.head_count": config.heads,
        "attention.head_count_kv": config.kv_heads,
        "rope.dimension_count": config.head_size,
    }
    for key, count in counts.items():
        writer.add_uint32(f"llama.{key}", count)
    writer.add_float32("llama.rope.freq_base", config.rope_theta)
    writer.add_float32("llama.attention.layer_norm_rms_epsilon", config.norm_eps)


def _describe_vocabulary(writer: gguf.GGUFWriter, folder: Path) -> None:
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    ids = range(tokenizer.get_vocab_size())
    control = tokenizer.get_added_tokens_decoder()
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list([tokenizer.id_to_token(token) or "" for token in ids])
    writer.add_token_types([gguf.TokenType["CONTROL" if token in control else "NORMAL"] for token in ids])
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer, quiet=True)


if __name__ == "__main__":
    export(sys.argv[1], Path(sys.argv[2]), sys.argv[3])
