"""How much memory the largest permitted images add to a gateway: python benchmarks/image_memory.py

Each figure is from a fresh `workbench serve` that has read one small image. Then 1 or 16 chat requests
arrive at once. The figure is the peak resident memory of the gateway and all its child processes, sampled
every 5 ms, less what they held before. A request that is told to try again does so, as an SDK would.

Some kinds are small files with the most pixels that their decoder is allowed. The others are large bodies.
"""

import argparse
import base64
import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any, NamedTuple

import httpx2
import numpy as np
import psutil
import pyvips
from processes import listening


class Kind(NamedTuple):
    format: str
    side: int = 8_000
    options: Mapping[str, Any] = {}
    bands: int = 3
    space: str = "srgb"
    grain: int = 0  # noise, which makes the file as large as a photograph's
    frames: int = 1
    images: int = 1  # in one request
    is_chunked: bool = False


_ADAM7 = {"interlace": True, "filter": "up"}
_FULL_COLOUR = {"interlace": True, "subsample_mode": "off"}
_HALF_COLOUR = {"interlace": True, "subsample_mode": "on"}
KINDS = {
    "PNG": Kind("png", bands=4),
    "PNG, 16-bit": Kind("png", bands=4, space="rgb16"),
    "PNG, interlaced": Kind("png", 7_070, _ADAM7, bands=4),
    "PNG, interlaced, 16-bit": Kind("png", 5_000, _ADAM7, bands=4, space="rgb16"),
    "GIF": Kind("gif", options={"effort": 1, "dither": 0}),
    "WebP": Kind("webp", options={"effort": 0}),
    "WebP, transparent": Kind("webp", 6_320, {"effort": 2}, bands=4),
    "WebP, lossless": Kind("webp", 7_070, {"effort": 0, "lossless": True}, bands=4),
    "WebP, animated": Kind("webp", 5_000, {"effort": 0, "lossless": True}, bands=4, frames=2),
    "JPEG": Kind("jpeg"),
    "JPEG, progressive, 4:2:0": Kind("jpeg", options=_HALF_COLOUR),
    "JPEG, progressive, 4:4:4": Kind("jpeg", 5_770, _FULL_COLOUR),
    "JPEG, progressive, CMYK": Kind("jpeg", 5_000, _FULL_COLOUR, bands=4, space="cmyk"),
    "A small photograph": Kind("jpeg", 1_400, {"Q": 88}, grain=10),
    "A photograph": Kind("jpeg", 3_500, {"Q": 88}, grain=10),
    "Eight photographs": Kind("jpeg", 3_500, {"Q": 88}, grain=10, images=8),
    "A large PNG": Kind("png", 3_500, {"filter": "sub"}, grain=10),
    "A large JPEG": Kind("jpeg", options=_HALF_COLOUR | {"Q": 85}, grain=10),
    "A large JPEG, chunked": Kind("jpeg", options=_HALF_COLOUR | {"Q": 85}, grain=10, is_chunked=True),
    "Two large JPEGs": Kind("jpeg", options=_HALF_COLOUR | {"Q": 85}, grain=10, images=2),
}


class Body(NamedTuple):
    data: bytes
    is_chunked: bool


def file_of(kind: Kind) -> bytes:
    """Gradients, since a decoder needs less memory for an image of a few colours."""
    place = pyvips.Image.xyz(kind.side, kind.side * kind.frames) * 200 / (kind.side * kind.frames)
    image = place.bandjoin(place)[: kind.bands] + 25
    if kind.grain:
        noise = np.random.default_rng(0).normal(0, kind.grain, (500, 500)).astype(np.float32)
        image += pyvips.Image.new_from_array(noise).embed(0, 0, kind.side, kind.side, extend="repeat")
    image = image.cast("uchar")
    if kind.space == "rgb16":
        image = (image * 257).cast("ushort")
    image = image.copy(interpretation=kind.space)
    frames = {"page_height": kind.side} if kind.frames > 1 else {}
    return bytes(image.write_to_buffer(f".{kind.format}", **kind.options, **frames))


def body_of(kind: Kind) -> Body:
    url = f"data:image/{kind.format};base64,{base64.b64encode(file_of(kind)).decode()}"
    message = {"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}] * kind.images}
    data = json.dumps({"model": "vision", "messages": [message], "max_tokens": 1}).encode()
    return Body(data, kind.is_chunked)


def is_told_to_retry(response: httpx2.Response) -> bool:
    """With hundreds of threads on a few cores, this client is itself sometimes too slow to send."""
    is_shed = response.status_code == 503 and response.json()["error"]["code"] == "overloaded"
    return is_shed or response.status_code == 408


def resident_bytes(gateway: psutil.Process) -> int:
    total = gateway.memory_info().rss
    for child in gateway.children(recursive=True):
        with contextlib.suppress(psutil.Error):
            # Until it starts its own program, a new process shows its parent's memory as its own.
            if child.cmdline() != gateway.cmdline():
                total += child.memory_info().rss
    return int(total)


def added_megabytes(gateway: psutil.Process, ask: Callable[[Body], None], bodies: Sequence[Body]) -> float:
    before = resident_bytes(gateway)
    peak = before
    with ThreadPoolExecutor(len(bodies)) as threads:
        calls = [threads.submit(ask, body) for body in bodies]
        while wait(calls, timeout=0.005).not_done:
            peak = max(peak, resident_bytes(gateway))
    for call in calls:
        call.result()
    return (peak - before) / 1e6


def measure(bodies: Sequence[Body], settings: dict[str, str]) -> str:
    program = [sys.executable, "-P", "-m", "workbench"]
    switched_off = ("screen_input", "screen_output", "cache", "rate_limit", "prefix_reuse")
    serve = [*program, "serve", *(f"--knob={name}=false" for name in switched_off), "--port"]
    with tempfile.TemporaryDirectory() as home:
        env = settings | {"WORKBENCH_HOME": home, "WORKBENCH_STREAM_LIFETIME_S": "600"}
        create = [*program, "keys", "create", "--tenant=benchmark", "--tier=enterprise"]
        key = subprocess.check_output(create, env=os.environ | env, text=True).strip()
        with listening(serve, **env) as (port, pid):

            def post(body: Body) -> httpx2.Response:
                return httpx2.post(
                    f"http://127.0.0.1:{port}/v1/chat/completions",
                    content=iter([body.data]) if body.is_chunked else body.data,
                    headers={"authorization": f"Bearer {key}"},
                    timeout=600,
                )

            def ask(body: Body) -> None:
                response = post(body)
                while is_told_to_retry(response):
                    time.sleep(int(response.headers.get("retry-after", 1)))
                    response = post(body)
                response.raise_for_status()

            ask(body_of(Kind("png", 64)))
            return f"{added_megabytes(psutil.Process(pid), ask, bodies):,.0f} MB"


def main(options: argparse.Namespace) -> None:
    bodies = {kind: body_of(KINDS[kind]) for kind in options.kinds}
    with listening([sys.executable, str(Path(__file__).parent / "instant_upstream.py")]) as (port, _):
        settings = {} if options.local else {"WORKBENCH_VISION_URL": f"http://127.0.0.1:{port}/v1"}
        if options.checkout:
            settings["PYTHONPATH"] = options.checkout
        for kind, body in bodies.items():
            figures = [f"{count} at once: {measure([body] * count, settings)}" for count in options.counts]
            print(f"{kind:26}body of {len(body.data) / 1e6:4.1f} MB; {'; '.join(figures)}", flush=True)
        if len(bodies) > 1:
            print(f"{'One of each, all at once':26}{measure([*bodies.values()], settings)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=list(KINDS))
    parser.add_argument("--counts", nargs="+", type=int, default=[1, 16])
    parser.add_argument("--local", action="store_true", help="use the vision model, not a stand-in server")
    parser.add_argument("--checkout", help="measure another checkout of the project")
    main(parser.parse_args())
