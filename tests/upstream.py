"""A stand-in model server whose faults a test can script, and a gateway to put in front of it."""

import contextlib
import json
import select
import sys
import threading
import time
import tomllib
from collections import defaultdict, deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import openai
from browser import serving

from workbench.core.resources import DATA
from workbench.gateway.tiers import Limits

PROMPT_TOKENS = 10
NO_MODEL_STAGES = {"screen_input": False, "screen_output": False, "cache": False, "monitor_abuse": False}


class Upstream(ThreadingHTTPServer):
    """Writes "w " until max_tokens. `script[model]` lists the faults of that model's next calls.

    A fault is a word, a list of the stream's own chunks or lines, or a status with its headers and body.
    """

    request_queue_size = 256

    def __init__(self, token_s=0.0, word="w "):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.token_s = token_s
        self.script = defaultdict(deque)
        self.calls = []
        self.hung_up = 0
        self.open_calls = set()
        self.word = word
        self.bodies = []
        self.headers = []
        self.ollama_models = None
        url = f"http://127.0.0.1:{self.server_port}/v1"
        self.settings = {"small_url": url, "large_url": url, "small_model": "small", "large_model": "large"}

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._refuse(
            404 if self.server.ollama_models is None else 200, {}, {"models": self.server.ollama_models}
        )

    def do_POST(self):
        server = self.server
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        script = server.script[body["model"]]
        fault = script.popleft() if script else None
        server.calls.append(body["model"])
        server.bodies.append(body)
        server.headers.append(self.headers)
        if isinstance(fault, tuple):
            return self._refuse(*fault)
        self.send_response(500 if fault == "error" else 200)
        self.end_headers()
        server.open_calls.add(self)
        try:
            self._write(body.get("max_tokens") or body["max_completion_tokens"], fault)
        except OSError:
            server.hung_up += 1
        finally:
            server.open_calls.remove(self)

    def _refuse(self, status, headers, body):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(body if status != 404 else {}).encode())

    def _write(self, tokens, fault):
        if isinstance(fault, list):
            for item in fault:
                time.sleep(self.server.token_s)
                self.wfile.write(f"{item}\n\n".encode()) if isinstance(item, str) else self._send(item)
            return
        for written in range(tokens):
            if fault == "error" or (fault == "break off" and written == 3):
                return
            if fault == "hang" or (fault == "hang later" and written == 3):
                select.select([self.connection], [], [], 60)
                raise ConnectionResetError
            time.sleep(self.server.token_s)
            self._send({"choices": [{"delta": {"content": self.server.word}}]})
        usage = {"prompt_tokens": PROMPT_TOKENS, "completion_tokens": tokens}
        self._send({"choices": [{"delta": {}, "finish_reason": "length"}], "usage": usage})

    def _send(self, chunk):
        self.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())

    def log_message(self, *arguments):
        pass


@contextlib.contextmanager
def gateway(**settings):
    """`workbench serve` in a process of its own. Yields the address of its API, and the process."""
    env = {
        f"WORKBENCH_{k.upper()}": json.dumps(v) if isinstance(v, dict) else str(v)
        for k, v in settings.items()
    }
    with serving([sys.executable, "-m", "workbench", "serve", "--port"], None, "/v1/models", **env) as (
        url,
        process,
    ):
        yield f"{url}/v1", process


def client_of(url, key, **options):
    return openai.OpenAI(
        base_url=url, api_key=key, _strict_response_validation=True, **{"max_retries": 0} | options
    )


def chat(client, prompt="Hello", **options):
    messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
    return client.chat.completions.create(messages=messages, **{"model": "small", "max_tokens": 8} | options)


def with_pro_tier(home, terms):
    """Give a home a tiers.toml in which the pro tier has just these terms."""
    shipped = (DATA / "tiers.toml").read_text()
    home.mkdir(exist_ok=True)
    before = shipped[: shipped.index("[pro]")]
    after = shipped[shipped.index("[enterprise]") :]
    # What the file leaves out takes the shipped value, so the other limits must be lifted by name.
    given = tomllib.loads(terms)
    lifted = "".join(f'{name} = "unlimited"\n' for name in Limits.model_fields if name not in given)
    large = "".join(f'{name} = "unlimited"\n' for name in Limits.model_fields)
    (home / "tiers.toml").write_text(f"{before}[pro]\n{lifted}{terms}\n[pro.large]\n{large}{after}")
