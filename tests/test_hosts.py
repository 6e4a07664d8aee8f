"""The server answers only to its own names, and only to its own pages."""

import socket
import sys

import httpx2
import pytest
from browser import APP, serving
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from workbench import InvalidInput
from workbench.api.hosts import Hosts
from workbench.core.resources import ROOT
from workbench.course.classroom.passes import Passes
from workbench.settings import Settings

WORKBENCH = [sys.executable, "-m", "workbench"]
COMMANDS = {
    "streamlit": APP,
    "serve": [*WORKBENCH, "serve", "--port"],
    "classroom": [*WORKBENCH, "app", "--classroom", "--no-browser", "--host", "127.0.0.1", "--port"],
}
PATHS = (
    *("/", "/interview", "/favicon.png", "/media/a.png", "/visitor"),
    *("/_stcore/health", "/_stcore/host-config", "/_stcore/upload_file/a/b"),
    *("/v1/models", "/v1/openapi.json", "/health", "/ready", "/metrics"),
)


def hosts(listening_on="127.0.0.1", **settings):
    return Hosts(listening_on, Settings(**settings))


@pytest.mark.parametrize("host", ["localhost", "LocalHost.:80", "127.0.0.1:8501", "[::1]:9", "[::1]"])
def test_loopback_names_work_on_any_port(host):
    assert hosts().answers_to(host)
    assert hosts("0.0.0.0").answers_to(host)


@pytest.mark.parametrize(
    "host",
    [
        *("rebound.example:8501", "localhost.rebound.example", "127.0.0.1.rebound.example"),
        *("rebound.example@localhost", "localhost/rebound.example", "localhost:rebound.example", "[::1", ""),
    ],
)
def test_a_strangers_name_is_refused_wherever_the_server_listens(host):
    assert not hosts().answers_to(host)
    assert not hosts("0.0.0.0").answers_to(host)


@pytest.mark.parametrize("host", ["192.0.2.7:8501", "[2001:db8::7]:80", "gateway:8000", "laptop.local"])
def test_addresses_and_local_names_work_only_for_a_server_on_the_network(host):
    assert hosts("0.0.0.0").answers_to(host)
    assert not hosts().answers_to(host)


def test_further_names_can_be_given():
    named = hosts(allowed_hosts="https://LLM.example.com/, *.example.org,box.example:8443")
    assert all(map(named.answers_to, ["llm.example.com:443", "a.example.org", "box.example"]))
    assert not any(map(named.answers_to, ["example.com", "notexample.org", "a.example.org.example"]))
    assert hosts("lab.example.edu").answers_to("lab.example.edu:8000")
    assert hosts(classroom_url="https://class.example.edu").answers_to("class.example.edu")
    with pytest.raises(InvalidInput, match="separated by commas"):
        hosts(allowed_hosts='["llm.example.com"]')


def test_a_page_is_ours_only_on_our_port_or_under_a_given_name():
    named = hosts(allowed_hosts="llm.example.com")
    assert named.is_own_page("http://localhost:8501", "localhost:8501")
    assert named.is_own_page("https://llm.example.com", "127.0.0.1:8501")
    for origin in ("http://localhost:3000", "https://elsewhere.example", "null"):
        assert not named.is_own_page(origin, "localhost:8501")


def handshake(url, path, host, **headers):
    """The status with which our server answers a WebSocket that calls it by this name."""
    try:
        with connect(f"ws://{host}{path}", sock=socket_to(url), additional_headers=headers):
            return 101
    except InvalidStatus as refusal:
        return refusal.response.status_code


def socket_to(url):
    return socket.create_connection(("127.0.0.1", httpx2.URL(url).port))


@pytest.mark.slow
@pytest.mark.parametrize("how", COMMANDS)
def test_every_route_and_socket_checks_the_host_and_the_origin(how, tmp_path):
    env = {"WORKBENCH_HOME": str(tmp_path), "WORKBENCH_ALLOWED_HOSTS": "llm.example.com"}
    with serving(COMMANDS[how], ROOT, "/health", **env) as (url, _), httpx2.Client(base_url=url) as http:
        passes = Passes(tmp_path)
        cookie = f"{passes.cookie_name}={passes.issue('instructor')}"
        http.headers["cookie"] = cookie
        http.timeout = 60
        for path in PATHS:
            for method in ("GET", "PUT", "POST"):
                refused = http.request(method, path, headers={"host": "rebound.example:8501"})
                assert refused.status_code == 403
                assert "WORKBENCH_ALLOWED_HOSTS" in refused.text
        for host in ("localhost:1", "[::1]:2", "llm.example.com"):
            assert http.get("/metrics", headers={"host": host}).status_code == 200
        assert http.get("/metrics", headers={"origin": "http://localhost:3000"}).status_code == 403
        assert http.get("/v1/models", headers={"origin": "app://desktop"}).status_code == 401

        sockets = {"/v1/realtime": 401}  # which then asks for its key
        if how != "serve":
            sockets["/_stcore/stream"] = 101
        for path, status in sockets.items():
            for host in ("localhost:1", "llm.example.com"):
                assert handshake(url, path, host, cookie=cookie, origin=f"http://{host}") == status
            assert handshake(url, path, "rebound.example", cookie=cookie) == 403
            assert handshake(url, path, "localhost:1", cookie=cookie, origin="http://localhost:3000") == 403
