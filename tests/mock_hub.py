"""A hub on loopback that serves folders as models, and can stall in the middle of a file."""

import contextlib
import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

COMMIT = "a" * 40


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub = self.server
        path = unquote(urlsplit(self.path).path)
        hub.asked.append(path)
        parts = path.removeprefix("/api/models").strip("/").split("/")
        name = "/".join(parts[:2])
        if hub.status != 200 or name not in hub.models:
            return self.answer(b"", 404 if hub.status == 200 else hub.status, "RepoNotFound")
        folder = hub.models[name]
        files = {file.relative_to(folder).as_posix(): file for file in folder.rglob("*") if file.is_file()}
        if parts[2:3] == ["resolve"]:
            file = files.get("/".join(parts[4:]))
            if not file:
                return self.answer(b"", 404, "EntryNotFound")
            return self.answer(file.read_bytes(), stalls=file.name == hub.stalls_in)
        if parts[2:3] == ["tree"]:
            listing = [
                {"type": "file", "path": at, "size": file.stat().st_size, "oid": etag(file.read_bytes())}
                for at, file in files.items()
            ]
            return self.answer(json.dumps(listing).encode())
        siblings = [{"rfilename": at} for at in files]
        return self.answer(json.dumps({"id": name, "sha": COMMIT, "siblings": siblings}).encode())

    do_HEAD = do_GET

    def answer(self, body, status=200, error="", stalls=False):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", f'"{etag(body)}"')
        self.send_header("X-Repo-Commit", COMMIT)
        if status == 404:
            self.send_header("X-Error-Code", error)
        self.end_headers()
        if self.command == "HEAD":
            return
        with contextlib.suppress(ConnectionError):
            self.wfile.write(body[: len(body) // 2])
            if stalls:
                self.server.stalled.set()
                self.server.go_on.wait()
            self.wfile.write(body[len(body) // 2 :])

    def log_message(self, *args):
        pass


def etag(content):
    return hashlib.sha1(content).hexdigest()


@contextlib.contextmanager
def mock_hub():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as hub:
        hub.url = f"http://127.0.0.1:{hub.server_port}"
        hub.models = {}
        hub.asked = []
        hub.status = 200
        hub.stalls_in = None
        hub.stalled = threading.Event()
        hub.go_on = threading.Event()
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        try:
            yield hub
        finally:
            hub.go_on.set()
            hub.shutdown()
