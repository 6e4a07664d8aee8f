"""How much memory the largest permitted images add to a gateway: python benchmarks/image_memory.py

Each figure is from a fresh `workbench serve` that has read one small image. Then 1, 3 or 16 chat requests
arrive at once, each with an image of 8000 x 8000. The figure is the peak resident memory of the gateway and
all its child processes, sampled every 5 ms, less what they held before.
"""

import argparse
import base64
import contextlib
import io
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

import httpx2
import psutil
from PIL import ExifTags, Image, ImageDraw
from processes import listening

SIDE = 8_000
_ON_ITS_SIDE = Image.Exif()
_ON_ITS_SIDE[ExifTags.Base.Orientation] = 6
KINDS: dict[str, tuple[str, str, dict[str, Any]]] = {
    "PNG, RGBA": ("RGBA", "png", {}),
    "PNG, RGBA, rotated": ("RGBA", "png", {"exif": _ON_ITS_SIDE}),
    "PNG, palette": ("P", "png", {"transparency": 0}),
    "PNG, 16-bit": ("I;16", "png", {}),
    "GIF": ("P", "gif", {}),
    "WebP, lossless": ("RGBA", "webp", {"lossless": True, "method": 0}),
    "JPEG, rotated": ("RGB", "jpeg", {"exif": _ON_ITS_SIDE}),
    "JPEG, progressive, 4:4:4": ("RGB", "jpeg", {"progressive": True, "subsampling": 0}),
}


def data_url(side: int, mode: str, format: str, options: dict[str, Any]) -> str:
    image = Image.new(mode, (side, side))
    ImageDraw.Draw(image).ellipse((side // 4, side // 4, side // 2, side // 2), "white")
    file = io.BytesIO()
    image.save(file, format, **options)
    return f"data:image/{format};base64,{base64.b64encode(file.getvalue()).decode()}"


def resident_bytes(gateway: psutil.Process) -> int:
    total = gateway.memory_info().rss
    for child in gateway.children(recursive=True):
        with contextlib.suppress(psutil.Error):
            # Until it starts its own program, a new process shows its parent's memory as its own.
            if child.cmdline() != gateway.cmdline():
                total += child.memory_info().rss
    return int(total)


def added_megabytes(gateway: psutil.Process, ask: Callable[[str], None], urls: Sequence[str]) -> float:
    before = resident_bytes(gateway)
    peak = before
    with ThreadPoolExecutor(len(urls)) as threads:
        calls = [threads.submit(ask, url) for url in urls]
        while wait(calls, timeout=0.005).not_done:
            peak = max(peak, resident_bytes(gateway))
    for call in calls:
        call.result()
    return (peak - before) / 1e6


def measure(urls: Sequence[str], settings: dict[str, str]) -> str:
    program = [sys.executable, "-P", "-m", "workbench"]
    switched_off = ("screen_input", "screen_output", "cache", "rate_limit", "prefix_reuse")
    serve = [*program, "serve", *(f"--knob={name}=false" for name in switched_off), "--port"]
    with tempfile.TemporaryDirectory() as home:
        env = settings | {"WORKBENCH_HOME": home, "WORKBENCH_STREAM_LIFETIME_S": "600"}
        create = [*program, "keys", "create", "--tenant=benchmark", "--tier=enterprise"]
        key = subprocess.check_output(create, env=os.environ | env, text=True).strip()
        with listening(serve, **env) as (port, pid):

            def ask(url: str) -> None:
                message = {"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]}
                httpx2.post(
                    f"http://127.0.0.1:{port}/v1/chat/completions",
                    json={"model": "vision", "messages": [message], "max_tokens": 1},
                    headers={"authorization": f"Bearer {key}"},
                    timeout=600,
                ).raise_for_status()

            ask(data_url(64, "RGB", "png", {}))
            began = time.perf_counter()
            added = added_megabytes(psutil.Process(pid), ask, urls)
            return f"{added:,.0f} MB in {time.perf_counter() - began:.0f} s"


def main(options: argparse.Namespace) -> None:
    urls = {kind: data_url(SIDE, *KINDS[kind]) for kind in options.kinds}
    with listening([sys.executable, str(Path(__file__).parent / "instant_upstream.py")]) as (port, _):
        settings = {} if options.local else {"WORKBENCH_VISION_URL": f"http://127.0.0.1:{port}/v1"}
        if options.checkout:
            settings["PYTHONPATH"] = options.checkout
        for kind, url in urls.items():
            figures = [f"{count} at once: {measure([url] * count, settings)}" for count in options.counts]
            print(f"{kind:26}{'; '.join(figures)}", flush=True)
        if len(urls) > 1:
            print(f"{'Two of each, all at once':26}{measure([*urls.values()] * 2, settings)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=list(KINDS))
    parser.add_argument("--counts", nargs="+", type=int, default=[1, 3, 16])
    parser.add_argument("--local", action="store_true", help="use the vision model, not a stand-in server")
    parser.add_argument("--checkout", help="measure another checkout of the project")
    main(parser.parse_args())
