"""Read the JSON that guidellm and `vllm bench serve` write.

guidellm writes one report, with a benchmark for each load and the timings of every request. vLLM writes an
object for each load, and with `--append-result` one on each line. It keeps each request's timings only with
`--save-detailed`. Without them, a load is its means, and requests of the mean lengths stand in for its own.
"""

import itertools
import json
import math
import random
import re
from collections.abc import Iterator
from statistics import fmean
from typing import Any

from workbench.core.errors import InvalidInput
from workbench.core.formatting import counted
from workbench.core.notices import notice
from workbench.sim.measured import Figures
from workbench.sim.my_server.loads import Load, Request, figures_of, most_at_once

MAX_RESULT_BYTES = 200 * 2**20
MOST_REQUESTS = 50_000
_MOST_TOKENS = 10_000_000  # in one request
_MOST_FAILED = 0.1  # beyond this share, the server was doing much that the timings do not show
_ASSUMED_SPREAD = 0.4  # of answers whose lengths were not saved
_CLOSED_LOOPS = ("synchronous", "concurrent", "throughput")  # guidellm's strategies that wait for answers
_SPACE = re.compile(r"\s*")
_WHAT_TO_GIVE = (
    "Give the JSON that guidellm writes with --output kind=json,path=results.json, or that `vllm bench "
    "serve` writes with --save-result --save-detailed."
)

_Record = dict[str, Any]


class _UnusableLoad(Exception):
    """Its file may hold others that can be used."""


def read_loads(name: str, data: bytes) -> list[Load]:
    if len(data) > MAX_RESULT_BYTES:
        raise InvalidInput(
            f"{name} is over the limit of {MAX_RESULT_BYTES // 2**20} MB. guidellm leaves out the prompts "
            "and answers if given --metrics kind=generative,sample_size=0."
        )
    runs = list(_runs(name, data))
    loads = []
    reasons = []
    for number, run in enumerate(runs, 1):
        label = f"{name}, load {number}" if len(runs) > 1 else name
        try:
            loads.append(_guidellm_load(label, run) if "requests" in run else _vllm_load(label, run))
        except _UnusableLoad as reason:
            reasons.append(f"{label} cannot be used: {reason}")
        except InvalidInput:
            raise
        except KeyError as error:
            raise InvalidInput(f"{label} lacks the field {error}. {_WHAT_TO_GIVE}") from None
        except (TypeError, ValueError, AttributeError, OverflowError) as error:
            raise InvalidInput(f"{label} has a value of the wrong kind: {str(error)[:200]}.") from None
    if not loads:
        raise InvalidInput(reasons[0] if reasons else f"{name} holds no results. {_WHAT_TO_GIVE}")
    for text in reasons:
        notice(text)
    return loads


def _runs(name: str, data: bytes) -> Iterator[_Record]:
    for document in _documents(name, data):
        match document:
            case {"benchmarks": list(runs)} | list(runs):
                pass
            case _:
                runs = [document]
        for run in runs:
            if not (isinstance(run, dict) and ("requests" in run or "completed" in run)):
                raise InvalidInput(f"{name} is JSON, but not the result of a load test. {_WHAT_TO_GIVE}")
            yield run


def _documents(name: str, data: bytes) -> Iterator[Any]:
    """One JSON value, or several that follow one another."""
    decoder = json.JSONDecoder()
    try:
        text = data.decode(json.detect_encoding(data)).strip()
        if text and text[0] not in "{[":
            raise ValueError("another format")
        at = 0
        while at < len(text):
            document, end = decoder.raw_decode(text, at)
            yield document
            space = _SPACE.match(text, end)
            at = space.end() if space else end
    except json.JSONDecodeError as error:
        raise InvalidInput(f"{name} is damaged or cut short, on line {error.lineno}: {error.msg}.") from None
    except (ValueError, RecursionError):
        raise InvalidInput(
            f"{name} is not JSON. guidellm's CSV, HTML and YAML are not read. {_WHAT_TO_GIVE}"
        ) from None


def _guidellm_load(label: str, run: _Record) -> Load:
    config = run.get("config") or run["args"]  # its name before version 0.4
    strategy = config["strategy"]["type_"]
    answered = run["requests"]["successful"]
    failed = len(run["requests"].get("errored") or ())
    _check_failures(label, len(answered), failed)
    if len(answered) < (run.get("request_totals") or {}).get("successful", 0):
        raise _UnusableLoad("it holds only a sample of its requests. Run it without --output-sampling.")

    # Answers that the end of the run cut short shared steps with the rest. Their prompts may be uncounted.
    usual_input = round(fmean(_count(one["prompt_tokens"]) for one in answered))
    cut_short = [one for one in run["requests"].get("incomplete") or () if one.get("output_tokens")]
    requests = [_guidellm_request(one, usual_input) for one in (*answered, *cut_short)]
    backend = config.get("backend") or run.get("worker") or {}
    model = backend.get("model") or backend.get("backend_model") or ""
    timed = [one for one in requests if one]
    if untimed := requests[: len(answered)].count(None):
        notice(f"{label}: left out {counted(untimed, 'answer')} with no tokens or no timings.")
    return _timed_load(f"{label} ({strategy})", str(model), timed, strategy in _CLOSED_LOOPS)


def _guidellm_request(record: _Record, usual_input: int) -> Request | None:
    if "info" in record:
        timings = record["info"]["timings"]
        times = [
            timings.get(key) for key in ("request_start", "first_token_iteration", "last_token_iteration")
        ]
    else:
        times = [record[key] for key in ("start_time", "first_token_time", "last_token_time")]
    if None in times or not record["output_tokens"]:
        return None
    sent, first, last = map(_number, times)
    input = _count(record.get("prompt_tokens") or usual_input)
    cached = min(input - 1, int(_number(record.get("cached_tokens") or 0)))
    return Request(sent, input, _count(record["output_tokens"]), first, last, cached)


def _vllm_load(label: str, run: _Record) -> Load:
    completed = int(_number(run["completed"]))
    asked = int(_number(run.get("num_prompts") or completed))
    _check_failures(label, completed, int(_number(run.get("failed", max(0, asked - completed)))))
    if "total_output_tokens" not in run and "total_input_tokens" in run:
        raise _UnusableLoad("it generated no tokens, as in a test of embeddings.")
    model = str(run.get("model_id") or "")
    rate = float(run["request_rate"])  # "inf" sends them all at once
    if "start_times" not in run:
        return _summary_load(label, model, run, rate)
    requests = []
    columns = (run[key] for key in ("start_times", "input_lens", "output_lens", "ttfts", "itls"))
    for sent, input, output, ttft_s, gaps in zip(*columns, strict=True):
        if output:  # one that failed has none
            first = _number(sent) + _number(ttft_s)
            requests.append(
                Request(_number(sent), _count(input), _count(output), first, first + _number(sum(gaps)))
            )
    return _timed_load(label, model, requests, math.isinf(rate))


def _summary_load(label: str, model: str, run: _Record, rate: float) -> Load:
    if run.get("ramp_up_strategy") or run.get("burstiness", 1) != 1:
        raise _UnusableLoad("its arrivals were not a Poisson process. Run it again with --save-detailed.")
    if not rate > 0:
        raise ValueError(f"a request rate of {rate}")
    count = int(_number(run["completed"]))
    if "input_lens" in run:  # older versions kept each request's lengths, but not when it was sent
        both = zip(run["input_lens"], run["output_lens"], strict=True)
        lengths = [(_count(input), _count(output)) for input, output in both if output]
    else:
        input = _count(round(_number(run["total_input_tokens"]) / count))
        lengths = [(input, output) for output in _answer_lengths(_number(run["total_output_tokens"]), count)]

    ttft_s = _number(run["mean_ttft_ms"]) / 1000
    tpot_s = _number(run["mean_tpot_ms"]) / 1000
    mean_output = fmean(output for _, output in lengths)
    tokens_per_s = _number(run["output_throughput"])
    if not (ttft_s and tpot_s and tokens_per_s) or mean_output < 2:
        raise _UnusableLoad("its answers were not streamed, or had only one token.")
    measured = Figures(ttft_s, tpot_s, ttft_s + (mean_output - 1) * tpot_s, tokens_per_s)

    # As vLLM does, draw the gaps at random and then scale them to give the rate exactly.
    rng = random.Random(0)
    times = list(itertools.accumulate(rng.expovariate(1) for _ in lengths))
    scale = len(lengths) / rate / times[-1]
    requests = tuple(Request(scale * at, *pair) for at, pair in zip(times, lengths, strict=True))
    concurrency = _count(run["max_concurrency"]) if run.get("max_concurrency") else None
    return Load(label, model, requests, measured, concurrency, is_timed=False)


def _answer_lengths(total: float, count: int) -> list[int]:
    """Equal answers end together, which makes waves. A total that divides exactly is the sign of them."""
    if total % count == 0:
        return [_count(total / count)] * count
    rng = random.Random(1)
    shares = [rng.lognormvariate(0, _ASSUMED_SPREAD) for _ in range(count)]
    scale = total / sum(shares)
    return [_count(max(2, round(scale * share))) for share in shares]


def _timed_load(label: str, model: str, requests: list[Request], is_closed_loop: bool) -> Load:
    if any(not one.sent <= one.first <= one.last for one in requests):
        raise _UnusableLoad("a request's tokens came before it was sent.")
    streamed = [one for one in requests if one.first > one.sent and (one.last > one.first or one.output == 1)]
    if 2 * len(streamed) < len(requests) or not any(one.output > 1 for one in streamed):
        raise _UnusableLoad("its answers were not streamed, or had only one token.")
    if len(streamed) < len(requests):
        notice(f"{label}: left out {counted(len(requests) - len(streamed), 'answer')} that came all at once.")
    start = min(one.sent for one in streamed)
    shifted = tuple(
        one._replace(sent=one.sent - start, first=one.first - start, last=one.last - start)
        for one in sorted(streamed)
    )
    in_flight = most_at_once([one.sent for one in shifted], [one.last for one in shifted])
    return Load(label, model, shifted, figures_of(shifted), in_flight if is_closed_loop else None)


def _check_failures(label: str, answered: int, failed: int) -> None:
    if answered > MOST_REQUESTS:
        raise InvalidInput(f"{label} has {answered:,} requests, and the limit is {MOST_REQUESTS:,}.")
    if not answered:
        raise _UnusableLoad("none of its requests was answered.")
    if failed > _MOST_FAILED * (answered + failed):
        raise _UnusableLoad(f"{failed:,} of its {answered + failed:,} requests failed. Run a lighter load.")
    if failed:
        notice(f"{label}: left out {counted(failed, 'request')} that failed.")


def _number(value: Any) -> float:
    number = float(value)
    if not 0 <= number < 1e12:
        raise ValueError(f"{value!r} cannot be a time or a count")
    return number


def _count(value: Any) -> int:
    count = int(_number(value))
    if not 1 <= count <= _MOST_TOKENS:
        raise ValueError(f"{value!r} is not a count from 1 to {_MOST_TOKENS:,}")
    return count
