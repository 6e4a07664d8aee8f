"""The older completions protocol, which load tests still speak: the model continues a text."""

from typing import Any, ClassVar

from fastapi import APIRouter
from starlette.responses import Response

from workbench.api.chat import Completion, stream_answer
from workbench.api.chat_request import ChatRequest
from workbench.api.exchange import Call
from workbench.api.openapi import takes
from workbench.api.parameters import Parameters, operators_knobs, unsupported
from workbench.api.plan import Json, Plan, answer_whole
from workbench.pipeline.request import Options
from workbench.pipeline.services import Services

routes = APIRouter()


class _CompletionRequest(Parameters):
    """All but the prompt are checked as a chat completion's are."""

    harmless: ClassVar = frozenset()
    unsupported: ClassVar = {
        "echo": (False,),
        "suffix": ("",),
        "best_of": (1,),
        "logprobs": (),
        "logit_bias": ({},),
    }

    model: str
    prompt: Any
    max_tokens: Any = 16
    temperature: Any = None
    top_p: Any = None
    frequency_penalty: Any = None
    presence_penalty: Any = None
    ignore_eos: Any = None
    seed: Any = None
    stop: Any = None
    n: Any = None
    user: Any = None
    stream: Any = None
    stream_options: Any = None
    knobs: Any = None


def plan_completion(body: Json, services: Services, tenant: str) -> Plan:
    given = _CompletionRequest.read(body).model_dump()
    prompt = given.pop("prompt")
    prompts = prompt if isinstance(prompt, list) else [prompt]
    if len(prompts) != 1 or not isinstance(prompts[0], str):
        raise unsupported("prompt", "A prompt that is not one text")
    asked = ChatRequest.read(given | {"messages": [{"role": "user"}]})
    bare = operators_knobs(services.settings).replace(chat_template=False, system_prompt="", normalise=False)
    return Plan(
        prompts[0],
        asked.resolve_knobs(bare, services.settings),
        Options(choices=asked.n, raw=True),
        lambda request, tokens: _TextCompletion(request).whole(tokens),
    )


@routes.post("/completions", openapi_extra=takes(_CompletionRequest))
async def completions(exchange: Call) -> Response:
    body = await exchange.body()
    plan = plan_completion(body, exchange.services, exchange.tenant)
    if body.get("stream"):
        return await stream_answer(exchange, plan, body, _TextCompletion)
    return await answer_whole(exchange, plan)


class _TextCompletion(Completion):
    def _envelope(self, kind: str, choices: list[Json]) -> Json:
        for choice in choices:
            message = choice.pop("message", None) or choice.pop("delta")
            choice["text"] = message.get("content") or ""
        return super()._envelope("text_completion", choices) | {"id": f"cmpl-{self._request.id}"}
