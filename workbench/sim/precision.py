"""The formats that weights are stored in, and their sizes."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Literal, NamedTuple

Format = Literal["fp16", "bf16", "fp8", "int8", "int6", "int5", "int4", "int3", "int2", "fp4", "mxfp4"]
Precision = Literal["auto", "fp16", "bf16", "fp8", "int8", "int4", "fp4"]  # auto is the checkpoint's own
KvPrecision = Literal["auto", "fp16", "fp8"]
Part = Literal["mlp", "other", "table"]  # of a model's weights, as a Shape's fields name them

# Fewer than eight bits need scales too. The integers have a scale and an offset for every 32 weights, fp4
# (NVIDIA's NVFP4) a byte for every 16, and MXFP4 a byte for every 32.
WEIGHT_BYTES: dict[Format, float] = {
    "fp16": 2, "bf16": 2, "fp8": 1, "int8": 1, "int6": 0.875, "int5": 0.75, "int4": 0.625, "int3": 0.5,
    "int2": 0.375, "fp4": 0.5625, "mxfp4": 0.53125,
}  # fmt: skip
INTEGERS: dict[int, Format] = {2: "int2", 3: "int3", 4: "int4", 5: "int5", 6: "int6", 8: "int8"}  # by bits


class Storage(NamedTuple):
    format: Format
    bytes: float  # for one weight, with its share of the scales

    @classmethod
    def usual(cls, format: Format) -> "Storage":
        return cls(format, WEIGHT_BYTES[format])


def shape_fields(matrices: Iterable[tuple[Part, float, Storage]]) -> dict[str, str | float]:
    """From each matrix's parameters and storage: each part's main format, and a weight's mean size."""
    counts: dict[Part, dict[Format, float]] = {}
    sizes: dict[Part, float] = defaultdict(float)
    for part, parameters, storage in matrices:
        formats = counts.setdefault(part, {})
        formats[storage.format] = formats.get(storage.format, 0) + parameters
        sizes[part] += parameters * storage.bytes

    fields: dict[str, str | float] = {}
    for part, formats in counts.items():
        commonest = max(formats, key=formats.__getitem__)
        fields[f"{part}_format"] = commonest
        mean = round(sizes[part] / sum(formats.values()), 5)
        if mean != WEIGHT_BYTES[commonest]:
            fields[f"{part}_bytes"] = mean
    return fields
