"""The memory of the app and its workers: the sum of their resident sets, which counts shared libraries twice.

python benchmarks/memory.py [question] [pages] [kinds] [together] [doctor]

It needs every model on disk (`workbench doctor --all`), and the voice extra.
"""

import base64
import contextlib
import io
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import psutil
from browser import chromium, launched
from openai import OpenAI
from PIL import Image
from processes import listening

from workbench import Workbench

_BUDGET = {"WORKBENCH_MEMORY_MB": "3500"}
_PAGES = ("decoding", "cache", "rag", "safety", "agents", "images", "cards", "operations")


def resident_bytes(root: psutil.Process) -> int:
    total = 0
    for process in (root, *root.children(recursive=True)):
        with contextlib.suppress(psutil.Error):
            total += process.memory_info().rss
    return total


@contextlib.contextmanager
def peak_of(title: str, pid: int) -> Iterator[None]:
    root = psutil.Process(pid)
    done = threading.Event()

    def watch() -> int:
        peak = 0
        with contextlib.suppress(psutil.NoSuchProcess):
            while not done.wait(0.05):
                peak = max(peak, resident_bytes(root))
        return peak

    began = time.perf_counter()
    with ThreadPoolExecutor(1) as thread:
        watching = thread.submit(watch)
        try:
            yield
        finally:
            done.set()
    print(
        f"{title}: peak {watching.result() / 1e9:.2f} GB, in {time.perf_counter() - began:.0f} s", flush=True
    )


def one_question() -> None:
    with chromium() as browser, launched(browser) as (page, app, _):
        box = page.get_by_test_id("stChatInputTextArea")
        box.fill("What is a token bucket?")
        box.press("Enter")
        page.get_by_text("is a rate limiter").first.wait_for()
        page.wait_for_timeout(5000)
        each = [round(one.memory_info().rss / 1e6) for one in (app, *app.children(recursive=True))]
        print(f"After one Playground question: {resident_bytes(app) / 1e9:.2f} GB, of processes of {each} MB")


def pages() -> None:
    os.environ.update(_BUDGET)
    with chromium() as browser, launched(browser) as (page, app, _), peak_of("Eight pages", app.pid):
        address = page.url.partition("?")[0]
        for name in _PAGES:
            page.goto(f"{address}{name}?predict=false")
            page.wait_for_timeout(15_000)


def requests_of_every_kind(client: OpenAI) -> dict[str, Callable[[], object]]:
    def chat(model: str, content: object, **options: object) -> Callable[[], object]:
        body = {"model": model, "messages": [{"role": "user", "content": content}], "max_tokens": 48}
        return lambda: client.post("/chat/completions", body=body | options, cast_to=object)

    def speak_and_listen() -> object:
        speech = client.audio.speech.create(
            model="tts-1", voice="alloy", input="The cache is warm.", response_format="wav"
        )
        return client.audio.transcriptions.create(model="whisper-1", file=("said.wav", speech.read()))

    photo = io.BytesIO()
    Image.new("RGB", (400, 300), "red").save(photo, "PNG")
    url = f"data:image/png;base64,{base64.b64encode(photo.getvalue()).decode()}"
    picture = [{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": "What colour?"}]
    city = {"type": "object", "properties": {"city": {"type": "string"}}}
    weather = {"name": "get_weather", "description": "The weather in a city.", "parameters": city}
    return {
        "small": chat("small", "What is a KV cache?"),
        "large": chat("large", "Write a line about rivers."),
        "tools": chat(
            "auto", "What is the weather in Oslo?", tools=[{"type": "function", "function": weather}]
        ),
        "vision": chat("auto", picture),
        "embedding": lambda: client.embeddings.create(model="text-embedding-3-small", input="Hello"),
        "moderation": lambda: client.moderations.create(input="Hello"),
        "image": lambda: client.images.generate(prompt="a red circle"),
        "speech and transcription": speak_and_listen,
    }


def every_kind(at_once: int) -> None:
    with Workbench() as bench:
        key = bench.create_key("everything", "enterprise")
    with listening([sys.executable, "-m", "workbench", "app", "--no-browser", "--port"], **_BUDGET) as (
        port,
        pid,
    ):
        client = OpenAI(base_url=f"http://127.0.0.1:{port}/v1", api_key=key, max_retries=0)
        kinds = requests_of_every_kind(client)
        with peak_of(f"Every kind, {at_once} at once", pid), ThreadPoolExecutor(at_once) as threads:
            replies = {kind: threads.submit(send) for kind, send in kinds.items()}
        failures = {kind: reply.exception() for kind, reply in replies.items() if reply.exception()}
        print(f"Answered {len(kinds) - len(failures)} of {len(kinds)}", failures or "")


def doctor() -> None:
    for options in ([], ["--all"]):
        command = [sys.executable, "-m", "workbench", "doctor", *options]
        with (
            subprocess.Popen(command, env=os.environ | _BUDGET) as run,
            peak_of(" ".join(command[3:]), run.pid),
        ):
            run.wait()


PARTS: dict[str, Callable[[], None]] = {
    "question": one_question,
    "pages": pages,
    "kinds": lambda: every_kind(1),
    "together": lambda: every_kind(8),
    "doctor": doctor,
}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ["WORKBENCH_HOME"] = home
        for part in sys.argv[1:] or PARTS:
            PARTS[part]()
