"""A response as a stream of numbered events, whether a client is waiting for them or a log."""

import itertools
from collections.abc import Iterator

from workbench.api import response_shapes as shapes
from workbench.api.errors import ApiError, translated
from workbench.api.plan import Json, Plan
from workbench.api.response_request import ResponseRequest
from workbench.core.errors import WorkbenchError
from workbench.core.trace import Token
from workbench.pipeline.request import Request


class ResponseEvents:
    def __init__(self, asked: ResponseRequest, plan: Plan, request: Request) -> None:
        self._asked = asked
        self._plan = plan
        self._request = request
        self._numbers = itertools.count()
        self._where = {"item_id": f"msg_{request.id}", "output_index": 0, "content_index": 0}
        self._tokens: list[Token] = []

    def opening(self) -> Iterator[Json]:
        begun = shapes.begun(self._asked, self._request)
        if self._asked.background:
            yield self._event("created", response=begun | {"status": "queued"})
            yield self._event("queued", response=begun | {"status": "queued"})
        else:
            yield self._event("created", response=begun)
        yield self._event("in_progress", response=begun)

    def written(self, token: Token) -> Iterator[Json]:
        yield from () if self._tokens else self._message_begins()
        self._tokens.append(token)
        yield self._event("output_text.delta", **self._where, delta=token.text, logprobs=[])

    def closing(self) -> Iterator[Json]:
        """It also stores the response. The last event holds it whole."""
        try:
            response = self._plan.shape(self._request, self._tokens)
        except (ApiError, WorkbenchError) as error:
            yield self._event(
                "failed", response=shapes.failed(shapes.begun(self._asked, self._request), translated(error))
            )
            return
        for at, item in enumerate(response["output"]):
            if item["type"] == "message":
                yield from () if self._tokens else self._message_begins()
                yield self._event(
                    "output_text.done", **self._where, text=item["content"][0]["text"], logprobs=[]
                )
                yield self._event("content_part.done", **self._where, part=item["content"][0])
            else:
                of_call = {"item_id": item["id"], "output_index": at}
                arguments = item["arguments"]
                yield self._event(
                    "output_item.added",
                    output_index=at,
                    item=item | {"arguments": "", "status": "in_progress"},
                )
                yield self._event("function_call_arguments.delta", **of_call, delta=arguments)
                yield self._event(
                    "function_call_arguments.done", **of_call, arguments=arguments, name=item["name"]
                )
            yield self._event("output_item.done", output_index=at, item=item)
        # The protocol has no event for a cancelled response.
        yield self._event(
            "completed" if response["status"] == "completed" else "incomplete", response=response
        )

    def _message_begins(self) -> Iterator[Json]:
        opening = shapes.message(f"msg_{self._request.id}", "assistant", None, "in_progress")
        yield self._event("output_item.added", output_index=0, item=opening)
        yield self._event("content_part.added", **self._where, part=shapes.part(""))

    def _event(self, kind: str, **fields: object) -> Json:
        return {"type": f"response.{kind}", "sequence_number": next(self._numbers), **fields}
