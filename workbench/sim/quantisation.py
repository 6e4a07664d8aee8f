"""How a quantised checkpoint stores its weights, from what its config says.

A config names a scheme, such as 4-bit GPTQ in groups of 128, and the modules that were left in 16 bits since
they are small and delicate. So this lists the model's matrices by the names that transformers gives them,
finds how each is stored, and adds them up.
"""

import fnmatch
import math
import re
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, NamedTuple

import regex

from workbench.core.errors import InvalidInput
from workbench.sim.precision import INTEGERS, Format, Part, Storage, shape_fields
from workbench.sim.shape import Shape

Scheme = Mapping[str, Any]

_WIDE = Storage.usual("fp16")
# A word in a method's name that gives the weights' format. Activations are named last, so the first counts.
_WORDS: dict[str, Format] = {
    "nvfp4": "fp4", "mxfp4": "mxfp4", "w4a": "int4", "int4": "int4", "fp8": "fp8", "w8a": "int8",
    "int8": "int8",
}  # fmt: skip
_STATE_THEIR_BITS = ("awq", "gptq", "gptq_marlin", "awq_marlin", "auto-round", "")
_LEFT_OUT = ("modules_to_not_convert", "ignore", "ignored_layers", "exclude_modules", "llm_int8_skip_modules")
# Each family's own names for its modules, and the name used here.
_RENAMED = {
    r"language_model\\?\.": "",
    r"block_sparse_moe|feed_forward": "mlp",
    r"shared_experts|shared_mlp": "shared_expert",
    r"\brouter\b": "gate",
    r"\bw1\b": "gate_proj",
    r"\bw2\b": "down_proj",
    r"\bw3\b": "up_proj",
}
_MOST_PATTERN_CHARACTERS = 100_000
_MATCHING_S = 5  # a pattern from a file could otherwise take for ever


class _Matrix(NamedTuple):
    name: str
    part: Part
    parameters: float


def stored_as(
    scheme: Scheme, shape: Shape, dense: Collection[int], linear: Collection[int]
) -> dict[str, Any]:
    """The fields of a Shape. The `dense` layers have no experts, and the `linear` have linear attention."""
    storage = _by_mlx(scheme) if scheme.get("quant_method") == "mlx" else _by_transformers(scheme)
    matrices = _matrices(shape, dense, linear)
    fields = shape_fields((matrix.part, matrix.parameters, storage(matrix)) for matrix in matrices)
    return {**fields, "kv_format": _kv_format(scheme)}


def _by_transformers(scheme: Scheme) -> Callable[[_Matrix], Storage]:
    is_left_out = _exclusions(scheme)
    by_block = _by_block(scheme.get("quantized_layers") or {})
    everywhere = _WIDE if by_block else _storage(scheme)

    def storage(matrix: _Matrix) -> Storage:
        if matrix.name == "model.embed_tokens" or is_left_out(matrix.name):
            return _WIDE
        if by_block:
            return by_block.get(_block(matrix.name), _WIDE)
        # No tool quantises the output layer unless it is asked to.
        return everywhere if matrix.name != "lm_head" or scheme.get("lm_head") else _WIDE

    return storage


def _by_mlx(scheme: Scheme) -> Callable[[_Matrix], Storage]:
    """Apple's MLX quantises the vocabulary too. A module may have a scheme of its own, or False for none."""
    everywhere = _of_mlx(scheme)
    by_module = {}
    for module, own in scheme.items():
        name = re.sub(r"switch_mlp|\bexperts\b", "experts.0", _in_our_names(module))
        if isinstance(own, Mapping):
            by_module[name] = _of_mlx(own)
        elif own is False:
            by_module[name] = _WIDE
    return lambda matrix: by_module.get(matrix.name, everywhere)


def _of_mlx(scheme: Scheme) -> Storage:
    mode = scheme.get("mode", "affine")
    if mode != "affine":
        return _storage({"quant_method": mode})
    bits = scheme["bits"]
    if bits not in INTEGERS:
        raise _not_modelled(f"MLX with weights of {bits} bits")
    # Each group has a scale and an offset, of two bytes each.
    return Storage(INTEGERS[bits], bits / 8 + 4 / scheme.get("group_size", 64))


def _matrices(shape: Shape, dense: Collection[int], linear: Collection[int]) -> Iterator[_Matrix]:
    yield _Matrix("model.embed_tokens", "table", shape.vocabulary_parameters)
    if not shape.tie_word_embeddings:
        yield _Matrix("lm_head", "table", shape.vocabulary_parameters)

    def mlp(name: str, part: Part, parameters: float) -> Iterator[_Matrix]:
        if parameters:
            yield from (
                _Matrix(f"{name}.{kind}_proj", part, parameters / 3) for kind in ("gate", "up", "down")
            )

    projections = _projections(shape)
    for layer in range(shape.num_hidden_layers):
        name = f"model.layers.{layer}"
        if layer in linear:
            yield _Matrix(f"{name}.linear_attn.out_proj", "other", shape.linear_parameters)
        else:
            yield from (
                _Matrix(f"{name}.self_attn.{kind}", "other", size) for kind, size in projections.items()
            )

        if not shape.expert_layers or layer in dense:
            part: Part = "other" if shape.expert_layers else "mlp"
            yield from mlp(f"{name}.mlp", part, shape.mlp_parameters(shape.intermediate_size))
            continue
        experts = shape.num_local_experts * shape.mlp_parameters(shape.expert_width)
        yield from mlp(f"{name}.mlp.experts.0", "mlp", experts)  # the first stands for all
        shared = shape.mlp_parameters(shape.shared_expert_intermediate_size)
        yield from mlp(f"{name}.mlp.shared_expert", "other", shared)
        yield _Matrix(f"{name}.mlp.gate", "other", shape.hidden_size * shape.num_local_experts)


def _projections(shape: Shape) -> dict[str, float]:
    """The parameters of a mean layer's attention, shared among its matrices by their widths."""
    heads = shape.num_attention_heads
    hidden = shape.hidden_size
    if rank := shape.kv_lora_rank:
        queries = heads * (shape.qk_nope_head_dim + shape.qk_rope_head_dim)
        sizes = {"q_proj": hidden * queries}
        if shape.q_lora_rank:
            sizes = {"q_a_proj": hidden * shape.q_lora_rank, "q_b_proj": shape.q_lora_rank * queries}
        sizes["kv_a_proj_with_mqa"] = hidden * (rank + shape.qk_rope_head_dim)
        sizes["kv_b_proj"] = rank * heads * (shape.qk_nope_head_dim + shape.v_head_dim)
        sizes["o_proj"] = heads * shape.v_head_dim * hidden
    else:
        kv_heads = shape.num_key_value_heads or heads
        queries = 2 * heads if shape.attn_output_gate else heads
        sizes = {"q_proj": queries, "k_proj": kv_heads, "v_proj": kv_heads, "o_proj": heads}
    kinds = (shape.full, shape.sliding)
    mean = sum(kind.layers * kind.parameters for kind in kinds) / sum(kind.layers for kind in kinds)
    return {name: mean * size / sum(sizes.values()) for name, size in sizes.items()}


def _exclusions(scheme: Scheme) -> Callable[[str], bool]:
    """A list may hold names or parts of names, wildcards, and regular expressions that begin with "re:"."""
    listed = [entry for key in _LEFT_OUT for entry in scheme.get(key) or ()]
    # GPTQ marks a pattern of modules to leave out with "-:".
    listed += [f"re:{rule[2:]}" for rule in scheme.get("dynamic") or () if rule.startswith("-:")]
    entries = _in_our_names("\n".join(listed)).splitlines()
    names = set(entries)
    patterns = [entry[3:] for entry in entries if entry.startswith("re:")]
    patterns += [
        fnmatch.translate(entry) for entry in entries if "*" in entry and not entry.startswith("re:")
    ]
    matches = _matcher(patterns)

    def is_left_out(name: str) -> bool:
        words = name.split(".")
        runs = {".".join(words[start:end]) for end in range(1, len(words) + 1) for start in range(end)}
        if runs & names:
            return True
        parents = (".".join(words[:end]) for end in range(len(words), 0, -1))
        return bool(patterns) and any(map(matches, parents))

    return is_left_out


def _matcher(patterns: list[str]) -> Callable[[str], bool]:
    """Whether any of them matches a name. All the calls together have one limit of time."""
    refusal = "The patterns of excluded modules cannot be matched"
    joined = "|".join(f"(?:{pattern})" for pattern in dict.fromkeys(patterns))
    if len(joined) > _MOST_PATTERN_CHARACTERS:
        raise InvalidInput(f"{refusal}: they have over {_MOST_PATTERN_CHARACTERS:,} characters.")
    # Compiling writes out each counted repeat, and nested ones multiply.
    repeats = ([max(1, int(count)) for count in re.findall(r"\{(\d{1,12})", one)] for one in patterns)
    if any(math.prod(counts) > 100 for counts in repeats):
        raise InvalidInput(f"{refusal}: they repeat something more often than a module's name could.")
    try:
        compiled = regex.compile(joined)
    except (regex.error, RecursionError) as error:
        raise InvalidInput(f"{refusal}: {error}.") from None
    deadline = time.monotonic() + _MATCHING_S

    def matches(name: str) -> bool:
        try:
            return bool(compiled.match(name, timeout=max(1e-6, deadline - time.monotonic())))
        except TimeoutError:
            raise InvalidInput(f"{refusal} in {_MATCHING_S} seconds.") from None

    return matches


def _in_our_names(text: str) -> str:
    for theirs, ours in _RENAMED.items():
        text = re.sub(theirs, ours, text)
    return text


def _block(name: str) -> str:
    """The kind of block that a module is in. Its own name varies, since engines fuse some matrices."""
    kinds = ("lm_head", "shared_expert", "expert", "linear_attn", "attn", "mlp")
    return "router" if name.endswith(".gate") else next((kind for kind in kinds if kind in name), "")


def _by_block(by_module: Mapping[str, Scheme]) -> dict[str, Storage]:
    """A checkpoint of mixed precision gives each module a scheme. A kind of block gets its commonest."""
    counts: dict[str, Counter[Storage]] = {}
    for module, scheme in by_module.items():
        if "vis" not in module:
            counts.setdefault(_block(_in_our_names(module)), Counter())[_storage(scheme)] += 1
    return {block: count.most_common(1)[0][0] for block, count in counts.items()}


def _storage(scheme: Scheme) -> Storage:
    method = str(scheme.get("quant_algo") or scheme.get("quant_method") or "").lower()
    group = scheme.get("group_size") or scheme.get("q_group_size")
    bits = scheme.get("bits") or scheme.get("w_bit")
    if named := next((stored for word, stored in _WORDS.items() if word in method), None):
        return _integers(4, group, method) if named == "int4" else Storage.usual(named)
    if bits and method in _STATE_THEIR_BITS:
        return _integers(bits, group, method)
    if method == "bitsandbytes":
        return Storage.usual("int4" if scheme.get("load_in_4bit") else "int8")
    groups = {_of_group(one["weights"], method) for one in (scheme.get("config_groups") or {}).values()}
    if len(groups) == 1:
        return groups.pop()
    if groups:
        raise _not_modelled(f"{method[:40]!r} with a different format for each group of modules")
    of_the_cache = scheme.get("kv_cache_scheme") or scheme.get("kv_cache_quant_algo")
    if method == "no_quant" or (of_the_cache and method in ("", "modelopt", "compressed-tensors")):
        return _WIDE
    if method in ("", "modelopt", *_STATE_THEIR_BITS):
        raise InvalidInput(
            "The checkpoint says that it is quantised, but not to how many bits. Give its "
            "hf_quant_config.json or quantize_config.json too, or choose a precision."
        )
    raise _not_modelled(repr(method[:40]))


def _of_group(weights: Scheme, method: str) -> Storage:
    bits = weights["num_bits"]
    group = weights.get("group_size")
    if weights["type"] == "int":
        return _integers(bits, group, method)
    if bits == 8:
        return Storage.usual("fp8")
    if bits == 4:
        return Storage.usual("mxfp4" if group == 32 else "fp4")
    raise _not_modelled(f"floats of {bits} bits")


def _integers(bits: int, group: int | None, method: str) -> Storage:
    """Each group of weights has a scale of two bytes, and an offset of a weight's size."""
    if bits not in INTEGERS:
        raise _not_modelled(f"{method[:40]!r} with weights of {bits} bits")
    if not group:
        return Storage.usual(INTEGERS[bits])
    scales = (2 + bits / 8) / group if group > 0 else 0  # -1 is one for a whole row, which weighs nothing
    return Storage(INTEGERS[bits], bits / 8 + scales)


def _kv_format(scheme: Scheme) -> Format:
    asked = scheme.get("kv_cache_quant_algo") or scheme.get("kv_cache_scheme")
    if not asked or str(asked).lower() == "none":
        return "fp16"
    if isinstance(asked, str):
        return _storage({"quant_algo": asked}).format
    return _of_group(asked, "kv_cache_scheme").format


def _not_modelled(what: str) -> InvalidInput:
    return InvalidInput(
        f"The checkpoint's quantisation, {what}, is not one that is modelled. Choose a precision."
    )
