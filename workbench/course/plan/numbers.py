"""The numbers to know, on one sheet. The estimator works them out from the hardware presets."""

from workbench.charts.markup import Html, row, tag
from workbench.core.formatting import NOTHING, counted, dollars
from workbench.core.formatting import quantity as q
from workbench.course.interview.facts import Facts
from workbench.course.simulator import hardware
from workbench.sim.estimator.knobs import EstimatorKnobs
from workbench.sim.placement import RESERVED_BYTES
from workbench.sim.precision import Precision

_GPUS = ("a100-80gb", "h100-80gb", "h200")
_REPLICAS: tuple[tuple[str, int, Precision], ...] = (
    ("llama-3.1-8b", 1, "fp16"),
    ("llama-3.3-70b", 4, "fp16"),
    ("llama-3.3-70b", 2, "fp8"),
    ("llama-3.1-405b", 8, "fp8"),
)
_INPUT = 2_000
_OUTPUT = 300
_BATCH = 64
_CONTEXT = 8_192  # tokens in one request, as in the lessons
_SIZED = (("llama-3.1-8b", 1), ("llama-3.3-70b", 2), ("llama-3.3-70b", 4))  # each model, and its GPUs
_MEMORY_NOTE = (
    "Makers count memory in powers of two, so an “80 GB” H100 holds about 80 GiB, which is 86 billion bytes. "
    f"Every other GB here is a billion bytes, and {q(RESERVED_BYTES, 'B')} of each GPU is "
    "assumed to be reserved. Real engines keep more back by default (vLLM uses about 90% of the memory), "
    "which takes away most of the room on two GPUs."
)
_FORMULAS = {
    "Peak queries per second (QPS)": (
        "daily active users (DAU) × requests per user × the busiest hour's share of the day ÷ 3,600"
    ),
    "Requests in flight": "QPS × seconds per request (Little's law)",
    "Weights": "parameters × bytes per parameter (2 in fp16, 1 in fp8)",
    "KV cache per token": "2 (a key and a value) × layers × KV heads × head size × bytes per number",
    "Requests that fit": "(usable memory − weights) ÷ (tokens per request × KV cache per token)",
    "Prefill time (compute-bound)": "2 × parameters × uncached prompt tokens ÷ FLOPs per second achieved",
    "Decode step time (memory-bound)": "(weights + the batch's KV cache) ÷ memory bandwidth achieved",
    "FLOPs to train": "6 × parameters × tokens. A good run achieves about 40% of the GPUs' peak (its MFU).",
    "Memory to train": "16 bytes per parameter with the Adam optimiser, before activations",
    "Handy figures": "A token is about 4 bytes of English. One million per day is 11.6 per second.",
}
_PAGE_STYLE = (
    "body { font: 9pt sans-serif; max-width: 190mm; margin: auto } @page { margin: 12mm } "
    "table { border-collapse: collapse; width: 100% } th, td { border-bottom: 1px solid #bbb; "
    "padding: 2px 6px; text-align: left } h4 { margin: 10px 0 4px }"
)


def sheet() -> Html:
    formulas = [row(*formula) for formula in _FORMULAS.items()]
    return tag(
        "div",
        *_section("GPUs", _gpus()),
        *_section(f"What fits on H100s in fp16, at {_CONTEXT:,} tokens per request (estimated)", _memory()),
        tag("p", _MEMORY_NOTE, class_="wb-quiet"),
        *_section(f"Speed on H100s, with {_INPUT:,} tokens in and {_OUTPUT} out (estimated)", _replicas()),
        *_section("Formulas", formulas),
    )


def printable() -> str:
    """A page of its own, which fits one sheet of paper."""
    head = f'<meta charset="utf-8"><title>Numbers to know</title><style>{_PAGE_STYLE}</style>'
    return f"<!doctype html>{head}<h2>LLM serving: the numbers to know</h2>{sheet()}"


def _section(title: str, rows: list[Html]) -> tuple[Html, Html]:
    return tag("h4", title), tag("table", *rows, class_="wb-table")


def _columns(headings: list[str], columns: list[dict[str, str]]) -> list[Html]:
    return [
        row("", *headings, cell="th"),
        *(row(name, *(one[name] for one in columns)) for name in columns[0]),
    ]


def _gpus() -> list[Html]:
    columns = [
        {
            "Memory (HBM), by its data sheet": f"{gpu.sold_as_gb:g} GB" if gpu.sold_as_gb else NOTHING,
            "Memory that the driver reports": f"{gpu.memory_gib:g} GiB, or {q(gpu.memory_bytes, 'B')}",
            "Memory bandwidth, by its data sheet": f"{q(gpu.memory_gb_per_s * 1e9, 'B')}/s",
            "Peak arithmetic in fp16 without sparsity, by its data sheet": f"{gpu.teraflops:,.0f} TFLOPS",
            "Arithmetic intensity at which it becomes compute-bound": (
                f"{1000 * gpu.teraflops / gpu.memory_gb_per_s:.0f} FLOPs per byte"
            ),
            "Price per hour (assumed)": dollars(gpu.dollars_per_hour),
        }
        for gpu in map(hardware().gpu, _GPUS)
    ]
    return _columns(list(_GPUS), columns)


def _memory() -> list[Html]:
    columns = []
    for model, gpus in _SIZED:
        replica = EstimatorKnobs(model=model, gpus=gpus, precision="fp16").deployment(hardware())
        columns.append(
            {
                "Usable memory": q(replica.usable_bytes, "B"),
                "Weights": q(replica.weight_bytes, "B"),
                "Left for the KV cache": q(replica.kv_room_bytes, "B"),
                "KV cache per request": q(replica.request_bytes(_CONTEXT), "B"),
                "Requests that fit": f"{replica.largest_batch(_CONTEXT):,}",
            }
        )
    return _columns([f"{model} on {counted(gpus, 'GPU')}" for model, gpus in _SIZED], columns)


def _replicas() -> list[Html]:
    columns = []
    for model, gpus, precision in _REPLICAS:
        knobs = EstimatorKnobs(model=model, gpus=gpus, precision=precision, input=_INPUT, output=_OUTPUT)
        alone = Facts(knobs.replace(batch=1))
        full = Facts(knobs.replace(batch=_BATCH))
        hourly_tokens = 3600 * full.replica["output_tokens_per_s"]
        columns.append(
            {
                "GPUs per replica": str(gpus),
                "Weights": alone.say("replica.weight_bytes"),
                "KV cache per token": alone.say("replica.kv_bytes_per_token"),
                f"Requests of {_INPUT + _OUTPUT:,} tokens that fit": f"{alone.replica['largest_batch']:,}",
                "Time to first token (TTFT) for a lone request": alone.say("replica.ttft_s"),
                "Time per output token (TPOT) for a lone request": alone.say("replica.decode_step_s"),
                f"Decode step with a batch of {_BATCH}": full.say("replica.decode_step_s"),
                f"Output tokens per second with a batch of {_BATCH}": q(full.replica["output_tokens_per_s"]),
                "Cost per million output tokens, prompts included": dollars(
                    1e6 * knobs.deployment(hardware()).dollars_per_hour / hourly_tokens
                ),
            }
        )
    return _columns([f"{model}, {precision}" for model, _, precision in _REPLICAS], columns)
