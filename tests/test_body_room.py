"""Large bodies take turns in a fixed room, and nobody can keep that from everyone else."""

import asyncio
import contextlib
import gc
import io
import json
import tracemalloc

import httpx2
import pytest
from PIL import Image
from upstream import NO_MODEL_STAGES

from workbench import Workbench
from workbench.api import body_room, exchange
from workbench.api.routes import Api
from workbench.core.pictures import Picture

MB = 2**20
CHAT = {"model": "small", "messages": [{"role": "user", "content": "Hello"}], "max_tokens": 1}


class Upload:
    """A call whose body is padded to a size, and stalls after `sent` bytes until it is resumed."""

    def __init__(self, client, size, sent=None, *, body=CHAT, path="/chat/completions", is_chunked=False):
        self._data = json.dumps(body).encode().ljust(size)
        self._sent = len(self._data) if sent is None else sent
        self.was_read = asyncio.Event()
        self.resumed = asyncio.Event()
        headers = {} if is_chunked else {"content-length": str(len(self._data))}
        self.response = asyncio.create_task(client.post(path, content=self._blocks(), headers=headers))

    async def _blocks(self):
        yield self._data[: self._sent]
        self.was_read.set()
        if self._sent < len(self._data):
            await self.resumed.wait()
            yield self._data[self._sent :]

    async def status(self):
        return (await self.response).status_code


@pytest.fixture
def gateway(tmp_path, upstream):
    """With room for one body of 2 MB, and not for two."""
    settings = upstream.settings | {"vision_url": upstream.settings["small_url"], "vision_model": "eyes"}
    with Workbench(home=tmp_path, body_room_bytes=3 * MB, api_knobs=NO_MODEL_STAGES, **settings) as bench:
        yield bench


@pytest.fixture
def play(gateway):
    """Runs a scene, and gives it a client for each of two tenants."""
    transport = httpx2.ASGITransport(Api(gateway))

    def client(tenant):
        headers = {"authorization": f"Bearer {gateway.create_key(tenant, 'enterprise')}"}
        return httpx2.AsyncClient(transport=transport, base_url="http://127.0.0.1", headers=headers)

    return lambda scene: asyncio.run(asyncio.wait_for(scene(client("ann"), client("bob")), 120))


@pytest.fixture
def impatience(monkeypatch):
    """For a short while, a wait for room ends at once."""

    @contextlib.contextmanager
    def impatient():
        with monkeypatch.context() as patch:
            patch.setattr(body_room, "_LONGEST_WAIT_S", 0.05)
            yield

    monkeypatch.setattr(exchange, "_MOST_BEHIND_S", 600)
    return impatient


def png_of(size):
    file = io.BytesIO()
    Image.new("RGB", (64, 64)).save(file, "png")
    return file.getvalue().ljust(size, b"\0")


def about(part):
    return CHAT | {"model": "vision", "messages": [{"role": "user", "content": [part]}]}


@pytest.mark.parametrize("is_chunked", [False, True])
def test_a_large_body_with_no_room_is_told_to_retry_and_a_small_one_goes_by(play, impatience, is_chunked):
    async def scene(ann, bob):
        holder = Upload(ann, 2 * MB, MB + 1, is_chunked=is_chunked)
        await holder.was_read.wait()
        with impatience():
            large = Upload(bob, 2 * MB, is_chunked=is_chunked)
            refusal = await large.response
            assert (refusal.status_code, refusal.headers["retry-after"]) == (503, "5")
            assert not large.was_read.is_set()

        waiter = Upload(bob, 2 * MB, is_chunked=is_chunked)
        assert await Upload(bob, MB, is_chunked=is_chunked).status() == 200
        assert not waiter.was_read.is_set()
        holder.resumed.set()
        assert (await holder.status(), await waiter.status()) == (200, 200)

    play(scene)


@pytest.mark.parametrize("is_chunked", [False, True])
def test_small_images_take_turns_among_themselves_and_text_never_waits(play, impatience, is_chunked):
    url = Picture(png_of(1_000), "image/png", 64, 64).url
    with_image = about({"type": "image_url", "image_url": {"url": url}})

    async def scene(ann, bob):
        large = Upload(ann, 3 * MB, MB + 1)
        await large.was_read.wait()
        holder = Upload(ann, MB, 10_000, body=with_image, is_chunked=is_chunked)
        await holder.was_read.wait()
        with impatience():
            assert await Upload(bob, MB, body=with_image, is_chunked=is_chunked).status() == 503
            assert await Upload(bob, MB, is_chunked=is_chunked).status() == 200

        holder.resumed.set()
        assert await holder.status() == 200
        assert await Upload(bob, MB, body=with_image, is_chunked=is_chunked).status() == 200
        large.resumed.set()
        assert await large.status() == 200

    play(scene)


def test_a_stalled_upload_loses_its_room_only_when_that_is_wanted(play, monkeypatch):
    monkeypatch.setattr(exchange, "_MOST_BEHIND_S", 0)

    async def scene(ann, bob):
        alone = Upload(ann, 2 * MB, MB)
        await alone.was_read.wait()
        alone.resumed.set()
        assert await alone.status() == 200

        stalled = Upload(ann, 2 * MB, MB)
        await stalled.was_read.wait()
        waiter = Upload(bob, 2 * MB)
        assert "others were waiting" in (await stalled.response).text
        assert (await stalled.status(), await waiter.status()) == (408, 200)

    play(scene)


def test_one_tenants_long_line_does_not_put_another_tenant_last(gateway):
    rooms = body_room.Rooms.of(gateway.internals.services)
    served = []

    async def call(tenant):
        share = body_room.Share(rooms)
        await share.grow_to(2 * MB, tenant)
        served.append(tenant)
        await asyncio.sleep(0)
        share.release()

    async def scene():
        await asyncio.gather(*map(call, ["ann"] * 5 + ["bob"]))

    asyncio.run(scene())
    assert served.index("bob") <= 2


def test_room_comes_back_from_a_bad_body_and_one_larger_than_the_room_goes_in_alone(play):
    async def scene(ann, bob):
        assert await Upload(ann, 2 * MB, body=[]).status() == 400
        assert await Upload(ann, 51 * MB, is_chunked=True).status() == 413
        assert await Upload(ann, 4 * MB).status() == 200

    play(scene)


def test_a_background_response_keeps_its_room_until_it_ends(play, upstream, impatience):
    upstream.script["small"] += ["hang"]
    body = {"model": "small", "input": "Hello", "background": True}

    async def scene(ann, bob):
        queued = (await Upload(ann, 2 * MB, body=body, path="/responses").response).json()
        with impatience():
            assert await Upload(bob, 2 * MB).status() == 503
        while not upstream.calls:
            await asyncio.sleep(0.01)
        await ann.post(f"/responses/{queued['id']}/cancel")
        assert await Upload(bob, 2 * MB).status() == 200

    play(scene)


def test_an_image_that_is_named_by_its_id_needs_room_too(play, impatience):
    async def scene(ann, bob):
        file = await bob.post("/files", files={"file": png_of(2 * MB)}, data={"purpose": "vision"})
        body = about({"type": "file", "file": {"file_id": file.json()["id"]}})
        holder = Upload(ann, 2 * MB, MB)
        await holder.was_read.wait()
        with impatience():
            assert (await bob.post("/chat/completions", json=body)).status_code == 503
        holder.resumed.set()
        assert (await bob.post("/chat/completions", json=body)).status_code == 200

    play(scene)


def test_the_images_of_an_earlier_response_need_room_too(play, impatience):
    url = Picture(png_of(1_000), "image/png", 64, 64).url
    first = {"model": "vision", "max_output_tokens": 16}
    first["input"] = [{"role": "user", "content": [{"type": "input_image", "image_url": url}]}]
    with_image = about({"type": "image_url", "image_url": {"url": url}})

    async def scene(ann, bob):
        stored = (await bob.post("/responses", json=first)).json()
        following = first | {"input": "And now?", "previous_response_id": stored["id"]}
        holders = [Upload(ann, 3 * MB // 4, 10_000, body=with_image) for _ in range(2)]
        for holder in holders:
            await holder.was_read.wait()
        with impatience():
            assert (await bob.post("/responses", json=following)).status_code == 503
        for holder in holders:
            holder.resumed.set()
            assert await holder.status() == 200
        assert (await bob.post("/responses", json=following)).status_code == 200

    play(scene)


@pytest.mark.parametrize("fault", [None, (400, {}, {}), "error"])
def test_the_bodies_of_ended_requests_do_not_pile_up(play, upstream, fault):
    url = Picture(png_of(2 * MB), "image/png", 64, 64).url
    data = json.dumps(about({"type": "image_url", "image_url": {"url": url}})).encode()
    upstream.script["eyes"] += [None] + [fault] * 40

    async def scene(ann, bob):
        await ann.post("/chat/completions", content=data)  # which imports what images need
        tracemalloc.start()
        for _ in range(6):
            await ann.post("/chat/completions", content=data)
        held, _ = tracemalloc.get_traced_memory()
        assert held < 5 * len(data)

    gc.disable()  # so that it is not luck that frees them
    try:
        play(scene)
    finally:
        tracemalloc.stop()
        gc.enable()
