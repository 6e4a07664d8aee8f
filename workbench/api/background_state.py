"""What any gateway on the database can tell of a stored response, and do to one that is under way."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator

from workbench.api import response_shapes as shapes
from workbench.api.errors import ApiError
from workbench.api.exchange import Exchange
from workbench.api.plan import Json
from workbench.core.errors import NotFound
from workbench.jobs.attended import AttendedWork
from workbench.jobs.event_log import KEPT_S, Reader
from workbench.pipeline.services import Services
from workbench.privacy.responses import UNDER_WAY
from workbench.store.legal_hold import check_deletable

GATEWAY_STOPPED = "The gateway that was writing this response stopped."
_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")
_POLL_S = 0.04
_STOPPING_S = 20
_REFUND_AFTER_S = 60  # time for a gateway that was only cut off to come back, and for late charges


class Backgrounds:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._responses = services.recorder.responses
        self.work = AttendedWork(services.database, "response", services.settings.hold_lapse_s)

    def state(self, tenant: str, id: str) -> Json:
        """The response as it stands, whether or not it ran in the background."""
        response: Json = self._responses.get(tenant, id)["response"]
        if response["status"] not in UNDER_WAY or self.work.goes_on(id):
            return response
        latest: Json = self._responses.get(tenant, id)["response"]  # it may have ended since the first look
        if latest["status"] not in UNDER_WAY:
            return latest
        return shapes.failed(latest, ApiError(503, f"{GATEWAY_STOPPED} It costs nothing. Ask again."))

    async def stop(self, tenant: str, id: str) -> Json:
        """Waits until it is settled, wherever it runs. One that has already ended stays as it is."""
        response = await asyncio.to_thread(self.state, tenant, id)
        if response["status"] in UNDER_WAY:
            await asyncio.to_thread(self.work.ask_to_stop, id)
        deadline = time.monotonic() + _STOPPING_S
        while response["status"] in UNDER_WAY and time.monotonic() < deadline:
            await asyncio.sleep(_POLL_S)
            response = await asyncio.to_thread(self.state, tenant, id)
        return response

    async def delete(self, tenant: str, id: str) -> None:
        """A deletion that is refused stops nothing."""
        await asyncio.to_thread(self.state, tenant, id)
        await asyncio.to_thread(check_deletable, self._services.database, tenant)
        response = await self.stop(tenant, id)
        await asyncio.to_thread(self._responses.delete, tenant, id)
        if response.get("background"):
            log = await asyncio.to_thread(self._services.event_logs.reader, tenant, id)
            await asyncio.to_thread(log.delete)

    async def stream(self, exchange: Exchange, id: str, after: int) -> AsyncIterator[Json]:
        """The events past this number, as they come. If there are none to be had, it raises at once."""
        response = await asyncio.to_thread(self.state, exchange.tenant, id)
        log = await asyncio.to_thread(self._services.event_logs.reader, exchange.tenant, id)
        if not response.get("background"):
            why = "Only a background response can be streamed again."
        elif await asyncio.to_thread(log.after, 2**31):
            return self._followed(exchange, id, log, after)
        else:
            why = f"{self._why_no_events(response)} Fetch it without stream."
        raise ApiError(400, why, "invalid_value", "stream")

    def tick(self, now: float) -> None:
        """A gateway can die between booking a charge and storing the answer. That charge is refunded."""
        self.work.renew()
        for tenant, id in self.work.lapsed(before=now - _REFUND_AFTER_S):
            if not self._has_answer(tenant, id):
                self._services.accounts.ledger.refund(tenant, [id.removeprefix("resp_")], time.time())
            self.work.end(id)

    def _has_answer(self, tenant: str, id: str) -> bool:
        with contextlib.suppress(NotFound):
            return self._responses.get(tenant, id)["response"]["status"] not in (*UNDER_WAY, "failed")
        return False

    def _why_no_events(self, response: Json) -> str:
        status = f"This response's status is {response['status']}"
        if self._services.settings.redis_url:
            return f"{status}, but Redis does not have its events. They are kept for {KEPT_S // 60} minutes."
        if response["status"] in UNDER_WAY:
            return f"{status} on another gateway, or one that has just stopped. Only Redis shares a stream."
        return (
            f"{status}. Without Redis, its events are kept only by the gateway that wrote them, until that "
            f"stops or {KEPT_S // 60} minutes have passed."
        )

    async def _followed(self, exchange: Exchange, id: str, log: Reader, after: int) -> AsyncIterator[Json]:
        """A client that leaves stops nothing."""
        while not await exchange.http.is_disconnected():
            page = await asyncio.to_thread(log.after, after)
            if page is None:
                return
            for event in page.events:
                yield event
            after += len(page.events)
            if not page.has_writer:
                if await asyncio.to_thread(_is_whole, log):
                    return
                response = await asyncio.to_thread(self.state, exchange.tenant, id)
                if response["status"] not in UNDER_WAY:
                    yield _broken_off(response, after + 1)
                    return
            await asyncio.sleep(_POLL_S)


def backgrounds_of(exchange: Exchange) -> Backgrounds:
    backgrounds: Backgrounds = exchange.http.app.state.backgrounds
    return backgrounds


def answered_record(services: Services, tenant: str, id: str) -> Json:
    """A response's record, for a caller that needs its turn. One that has no answer holds no input either."""
    record = services.recorder.responses.get(tenant, id)
    status = record["response"]["status"]
    if status == "failed":
        raise ApiError(400, f"The response {id} failed, so its turn was not kept.")
    if status in UNDER_WAY:
        raise ApiError(
            400, f"The response {id} is still being written or has lost its gateway, so it has no turn."
        )
    return record


def _is_whole(log: Reader) -> bool:
    page = log.after(-1)
    return page is None or page.events[-1]["type"] in _LAST_EVENTS


def _broken_off(response: Json, number: int) -> Json:
    """The last event of a stream whose log ends before its response did."""
    if response["status"] == "failed":
        return {"type": "response.failed", "sequence_number": number, "response": response}
    message = "The stream broke off, but the response was stored. Fetch it without stream."
    error = {"code": "server_error", "message": message, "param": None}
    # The specification has these fields at the top, and the official client raises only for a nested copy.
    return {"type": "error", "sequence_number": number, **error, "error": error}
