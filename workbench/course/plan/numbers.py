"""The numbers to know, on one sheet. The estimator works them out from the hardware presets."""

from workbench.charts.markup import Html, row, tag
from workbench.core.formatting import dollars
from workbench.core.formatting import quantity as q
from workbench.course.interview.facts import Facts
from workbench.course.simulator import hardware
from workbench.sim.estimator.knobs import EstimatorKnobs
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
_FORMULAS = {
    "Peak queries a second (QPS)": "daily active users (DAU) × requests each × the peak hour's share ÷ 3,600",
    "Requests in flight": "QPS × seconds a request (Little's law)",
    "Weights": "parameters × 2 bytes in fp16, or 1 in fp8",
    "KV cache a token": "2 × layers × KV heads × head size × bytes a value",
    "Prefill (compute-bound)": "2 × parameters × uncached tokens ÷ achieved FLOPs/s",
    "A decode step (memory-bound)": "(weights + the batch's KV cache) ÷ achieved HBM bandwidth",
    "Training arithmetic": "6 × parameters × tokens, at a model FLOPs utilisation (MFU) of about 40%",
    "Training memory": "16 bytes a parameter with Adam, before activations",
    "Handy figures": "a token is about 4 bytes of English, and a million a day is 11.6 a second",
}
_PAGE_STYLE = (
    "body { font: 10pt sans-serif; max-width: 190mm; margin: auto } @page { margin: 12mm } "
    "table { border-collapse: collapse; width: 100% } th, td { border-bottom: 1px solid #bbb; "
    "padding: 3px 6px; text-align: left } h4 { margin: 14px 0 4px }"
)


def sheet() -> Html:
    formulas = [row(*formula) for formula in _FORMULAS.items()]
    return tag(
        "div",
        *_section("GPUs, from their data sheets", _gpus()),
        *_section(f"A replica on H100s, estimated for {_INPUT:,} tokens in and {_OUTPUT} out", _replicas()),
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
            "Memory (HBM)": f"{gpu.memory_bytes / 2**30:.0f} GiB, or {q(gpu.memory_bytes, 'B')}",
            "HBM bandwidth": f"{q(gpu.memory_gb_per_s * 1e9, 'B')}/s",
            "Dense fp16 arithmetic": f"{gpu.teraflops:,.0f} TFLOPS",
            "Ridge point (FLOPs a byte)": f"{1000 * gpu.teraflops / gpu.memory_gb_per_s:.0f}",
            "Price an hour (assumed)": dollars(gpu.dollars_per_hour),
        }
        for gpu in map(hardware().gpu, _GPUS)
    ]
    return _columns(list(_GPUS), columns)


def _replicas() -> list[Html]:
    columns = []
    for model, gpus, precision in _REPLICAS:
        knobs = EstimatorKnobs(model=model, gpus=gpus, precision=precision, input=_INPUT, output=_OUTPUT)
        alone = Facts(knobs.replace(batch=1))
        full = Facts(knobs.replace(batch=_BATCH))
        hourly_tokens = 3600 * full.replica["output_tokens_per_s"]
        columns.append(
            {
                "GPUs": str(gpus),
                "Weights": alone.say("replica.weight_bytes"),
                "KV cache a token": alone.say("replica.kv_bytes_per_token"),
                "Requests that fit": f"{alone.replica['largest_batch']:,}",
                "Time to first token (TTFT), alone": alone.say("replica.ttft_s"),
                "Time per output token (TPOT), alone": alone.say("replica.decode_step_s"),
                f"A decode step at batch {_BATCH}": full.say("replica.decode_step_s"),
                f"Output tokens/s at batch {_BATCH}": q(full.replica["output_tokens_per_s"]),
                "A million output tokens, with their prompts": dollars(
                    1e6 * knobs.deployment(hardware()).dollars_per_hour / hourly_tokens
                ),
            }
        )
    return _columns([f"{model}, {precision}" for model, _, precision in _REPLICAS], columns)
