"""Which of a request's knobs can have no effect, given its task, its other knobs and its model's server.

A rule is here only if it holds whatever is asked. What depends on the question, such as a cache hit that
leaves retrieval with nothing to do, is in the request's trace.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

from workbench.core.knobs import ON_ANOTHER_SERVER, SPECS, Knobs, is_tuned
from workbench.core.knobset import Moot
from workbench.pipeline.request import Task
from workbench.settings import Settings

Use = Task | Literal["screen", "search"]

_METERING = ("tier", "rate_limit", "limiter")
_OF_EVERY_REQUEST = (*Knobs.in_group("admit"), "capacity", *Knobs.in_group("settle"))
_SCREENING = Knobs.in_group("screen_input")
_GUARDS = ("moderate_input", "guard_injection", "screen_images")
_DRAWING = ("image_steps", "guidance", "mark_provenance")
_RANKING = ("search", "expansion", "rerank", "rerank_budget_ms", "rerank_depth", "index", "drop_duplicates")
_FILTERS = ("only_sources", "dated_from", "dated_until")

# Every use but chat: what to call it, and all the knobs that it reads.
_NARROW_USES: dict[Use, tuple[str, tuple[str, ...]]] = {
    "embedding": ("an embedding", (*_OF_EVERY_REQUEST, *_SCREENING)),
    "moderation": ("a moderation", (*_OF_EVERY_REQUEST, *_SCREENING, "screen_images")),
    "transcription": ("a transcription", (*_OF_EVERY_REQUEST, *_SCREENING)),
    "speech": ("speech", (*_OF_EVERY_REQUEST, *_SCREENING)),
    "image": ("drawing", (*_OF_EVERY_REQUEST, *_SCREENING, *_DRAWING, "screen_images", "seed")),
    "screen": ("screening a text", (*_METERING, *_SCREENING, "system_prompt")),
    "search": ("a search", (*_METERING, *_RANKING, *_FILTERS, "collection", "top_k")),
}


def moot_knobs(knobs: Knobs, use: Use, settings: Settings, prompt: object = None) -> Iterator[Moot]:
    if use == "chat":
        if _has_a_system_message(prompt):
            yield Moot(["system_prompt"], "the conversation has a system message of its own")
        yield from _in_a_chat(knobs, settings)
    else:
        name, read = _NARROW_USES[use]
        yield Moot(Knobs.all_but(read), f"{name} has no such step or setting")
    if not knobs.rate_limit:
        yield Moot(["limiter"], "the rate limit is off")
    if use == "search":
        yield from in_a_search(knobs.search, knobs.rerank)
    elif use in ("screen", "moderation"):
        yield Moot(["screen_input", "screen_when"], "screening is all that was asked for", even_if_off=True)
        if use == "screen":
            yield from _of_the_guards(knobs)
        else:
            yield Moot(_GUARDS, "a moderation always uses every guard", even_if_off=True)
    else:
        yield from _of_the_input_screen(knobs, use)


def in_a_search(search: str, rerank: str) -> Iterator[Moot]:
    if rerank == "never":
        yield Moot(["rerank_budget_ms", "rerank_depth"], "reranking is off")
    if search == "bm25":
        yield Moot(["index"], "a BM25 search uses no vectors")
    if search != "fused":
        yield Moot(["expansion"], "only a fused search reads the stored questions")


def ignored_by_all(sides: Sequence[Knobs], settings: Settings, *also: Moot) -> dict[str, str]:
    """For a sweep or a comparison. A knob that acts on any one side is doing what it was set for."""
    reasons = [side.why_moot(*also, *moot_knobs(side, "chat", settings)) for side in sides]
    moot_on_all = {name: why for name, why in reasons[0].items() if all(name in one for one in reasons)}
    varied = {name for side in sides for name in side.differences(sides[0])}
    moved = sides[0].ignored(*also, *moot_knobs(sides[0], "chat", settings))
    return {name: why for name, why in moot_on_all.items() if name in varied or name in moved}


def _has_a_system_message(prompt: object) -> bool:
    """The prompt has not been checked yet, so it may be anything."""
    messages = prompt if isinstance(prompt, list | tuple) else ()
    roles = (one.get("role") if isinstance(one, Mapping) else getattr(one, "role", None) for one in messages)
    return "system" in roles


def _in_a_chat(knobs: Knobs, settings: Settings) -> Iterator[Moot]:
    yield Moot(_DRAWING, "a chat draws no images")
    if not knobs.rollouts:
        yield Moot(["user", "user_region"], "rollouts are not followed")
    if not knobs.stored_prompt:
        yield Moot(["variables"], "no stored prompt is named")

    # Route
    if knobs.model != "auto":
        router = ("route_threshold", "long_prompt_tokens", "peak_from", "peak_until")
        yield Moot(router, "a model is named, so the router does not choose one")
    if knobs.peak_from == knobs.peak_until != 0:
        yield Moot(["peak_from", "peak_until"], "the peak begins and ends at the same hour")

    # Cache
    if not knobs.cache:
        yield Moot(_under("cache", "cache"), "the cache is off")
    if not knobs.semantic_cache:
        yield Moot(["cache_threshold", "verify_cache"], "the semantic cache is off")

    # Retrieve
    if not knobs.rag:
        yield Moot([*_under("rag", "retrieve"), "check_support"], "retrieval is off")
    yield from in_a_search(knobs.search, knobs.rerank)
    if knobs.quote == "never":
        yield Moot(["compress_passages"], "no answer is quoted")
    if knobs.quote == "always" and (knobs.json_schema or knobs.tools or knobs.ignore_eos):
        yield Moot(["quote"], "an answer in JSON, with tools or of a fixed length cannot be a quotation")

    # Generate
    if not knobs.tools:
        yield Moot(
            ["tool_choice", "parallel_tool_calls", "tool_relevance", "call_penalty"], "no tools are given"
        )
    yield from _of_the_model(knobs, settings)

    # Screen the answer
    if not knobs.screen_output:
        yield Moot(_under("screen_output", "screen_output"), "the output screen is off")
    if not 1 < knobs.hold_back <= SPECS["hold_back"].default:
        yield Moot(["hold_first_word"], "with this hold-back, the first word always waits for its segment")
    if not knobs.moderate_output:
        yield Moot(["output_threshold"], "output moderation is off")


def _of_the_model(knobs: Knobs, settings: Settings) -> Iterator[Moot]:
    is_remote = [bool(getattr(settings, f"{model}_url")) for model in _may_answer(knobs, settings)]
    if all(is_remote):
        yield from ON_ANOTHER_SERVER
    # Another server that is sent no temperature uses its own, which is seldom 0.
    if not knobs.temperature and (not any(is_remote) or "temperature" in knobs.model_fields_set):
        yield Moot(["top_p"], "a temperature of 0 always takes the likeliest token")

    speculating = ("speculation", "draft_tokens")
    if knobs.speculation == "off":
        yield Moot(["draft_tokens"], "speculative decoding is off")
    elif knobs.json_schema:
        yield Moot(speculating, "the engine does not guess ahead under a JSON schema")
    elif knobs.speculation == "draft" and (settings.small_url or knobs.model not in ("auto", "large", "moe")):
        yield Moot(speculating, "there is no smaller local model to draft with")


def _may_answer(knobs: Knobs, settings: Settings) -> list[str]:
    if is_tuned(knobs.model):
        return ["small"]
    if knobs.model != "auto":
        return [knobs.model]
    if knobs.tools:
        return [settings.model_for_tools(may_be_large=is_allowed) for is_allowed in (True, False)]
    return ["small", "large"]


def _of_the_input_screen(knobs: Knobs, use: Use) -> Iterator[Moot]:
    is_chat = use == "chat"
    reads_images = is_chat and knobs.guard_image_text  # that guard shares the threshold for injection
    if not knobs.screen_input:
        unused = ["screen_when", "moderate_input", "guard_injection", "harm_threshold"]
        if not reads_images:
            unused.append("injection_threshold")
        if not (is_chat and knobs.screen_output):  # which redacts too
            unused += ["redact_pii", "redact_names"]
        yield Moot(unused, "the input screen is off")
    yield from _of_the_guards(knobs, reads_images=reads_images)


def _of_the_guards(knobs: Knobs, *, reads_images: bool = False) -> Iterator[Moot]:
    if not knobs.moderate_input:
        yield Moot(["harm_threshold"], "moderation is off")
    if not (knobs.guard_injection or reads_images):
        yield Moot(["injection_threshold"], "the injection guard is off")


def _under(switch: str, stage: str) -> list[str]:
    return [name for name in Knobs.in_group(stage) if name != switch]
