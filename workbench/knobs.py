"""Knobs: the immutable choices that travel with a request.

Each is declared once, here. Widgets, URL parameters, validation, the cache's scope and the reference
in the docs are all derived from these declarations.
"""

import json
import re
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from workbench.knobset import KnobSet, as_tuple, knob

_Strings = Annotated[
    tuple[Annotated[str, Field(min_length=1, max_length=200)], ...], BeforeValidator(as_tuple)
]
_Day = Annotated[str, Field(pattern=r"^(\d{4}(-(0[1-9]|1[0-2])(-[0-3]\d)?)?)?$")]
_Json = Annotated[str, BeforeValidator(lambda v: json.dumps(v, default=str) if isinstance(v, dict) else v)]
_TUNED = r"^ft:small:[A-Za-z0-9_.:-]{1,100}$"

LONGEST_TTL_S = 30 * 86_400


class Knobs(KnobSet):
    # fmt: off
    tier: Literal["account", "free", "pro", "enterprise"] = knob(
        "account", "admit", "Tier",
        "Serve the request on this tier's limits. With account, the tenant's own tier applies.")
    normalise: bool = knob(
        True, "admit", "Normalise text",
        "Unify Unicode forms, line endings and outer spaces, so that equal text compares equal.")
    rate_limit: bool = knob(
        True, "admit", "Rate limit",
        "Count the request and its tokens against its tier's limits, and refuse it past any of them.")
    limiter: Literal["token bucket", "leaky bucket", "fixed window", "sliding window"] = knob(
        "token bucket", "admit", "Limiter",
        "How the limits a minute are counted. A day is always a fixed window, from midnight UTC.")

    user: str = knob(
        "", "rollout", "User",
        "The end user, whom a rollout keeps on one side. Left empty, each request counts as a new user.",
        max_length=200)
    user_region: str = knob(
        "", "rollout", "User's region",
        "For a split by region. Left empty, it is the tenant's region.", max_length=200)
    rollouts: bool = knob(
        True, "rollout", "Follow rollouts",
        "Let the tenant's splits and canaries choose the model or prompt.")

    stored_prompt: str = knob(
        "", "version", "Stored prompt",
        "A prompt in the registry, and its label, branch or version, such as explainer@prod.", max_length=200)
    variables: _Json = knob(
        "", "version", "Variables",
        'Values for the stored prompt, as JSON or a dict, such as {"reader": "a child"}.', max_length=400_000)

    screen_input: bool = knob(
        True, "screen_input", "Screen input",
        "Run the layers below on the prompt.")
    screen_when: Literal["before", "alongside"] = knob(
        "before", "screen_input", "Score the prompt",
        "Alongside generation, the first token comes sooner, but a blocked prompt has already cost tokens.")
    moderate_input: bool = knob(
        True, "screen_input", "Moderation",
        "Score the prompt for harm, by category. Self-harm gets a supportive reply.")
    guard_injection: bool = knob(
        True, "screen_input", "Injection guard",
        "Score the prompt for injection and jailbreaks, through disguises and simple encodings.")
    harm_threshold: float = knob(
        0.5, "screen_input", "Harm threshold",
        "Block a prompt whose harm score is above this. Lower catches more, and refuses more by mistake.",
        ge=0, le=1)
    injection_threshold: float = knob(
        0.5, "screen_input", "Injection threshold",
        "Block a prompt whose injection score is above this.", ge=0, le=1)
    redact_pii: bool = knob(
        True, "screen_input", "Redact personal data",
        "While screening, replace emails, phone and card numbers and the like with placeholders.")
    redact_names: bool = knob(
        False, "screen_input", "Redact names and addresses",
        "The same with a named-entity model, of 430 MB. The answer then comes a sentence at a time.")

    model: Literal["auto", "small", "large"] | Annotated[str, Field(pattern=_TUNED)] = knob(
        "auto", "route", "Model",
        "The model that answers, or a tuned model's id. With auto, only hard prompts go to the large one.")
    route_threshold: float = knob(
        0.5, "route", "Difficulty for the large model",
        "With auto, a prompt this difficult or more goes to the large model.", ge=0, le=1)
    long_prompt_tokens: int = knob(
        2048, "route", "Length for the large model",
        "With auto, a conversation this long goes to the large model, however easy it looks.",
        "tokens", 64, ge=64, le=8192)
    peak_from: int = knob(
        0, "route", "Peak hours begin",
        "In peak hours, the large model takes only harder prompts. Equal hours mean that there is no peak.",
        "hour, UTC", ge=0, le=24)
    peak_until: int = knob(
        0, "route", "Peak hours end",
        "The first hour that is off-peak again. A peak may run past midnight.", "hour, UTC", ge=0, le=24)
    capacity: int = knob(
        128, "route", "Capacity",
        "Past this many in flight, step down: shorter answers, the small model, the cache alone, shedding.",
        "requests", ge=1, le=100_000)

    cache: bool = knob(
        True, "cache", "Cache",
        "Reuse a stored answer, and store this one.")
    semantic_cache: bool = knob(
        True, "cache", "Match rewordings",
        "After an exact miss, look for a stored prompt with the same meaning.")
    cache_threshold: float = knob(
        0.75, "cache", "Similarity threshold",
        "The least cosine similarity at which a stored prompt is a candidate.", ge=0, le=1)
    verify_cache: bool = knob(
        True, "cache", "Verify candidates",
        "Serve a candidate only if no rule objects, and each prompt implies the other.")
    cache_ttl_s: int = knob(
        86_400, "cache", "Time to live",
        "Keep this answer so long, and take none that is older.", "s", 60, ge=1, le=LONGEST_TTL_S)
    coalesce: bool = knob(
        True, "cache", "Share identical requests",
        "While the same request is being answered, wait for that answer and do not generate another.")

    rag: bool = knob(
        True, "retrieve", "Retrieval (RAG)",
        "Put the most relevant passages of a collection in the prompt, and cite them.")
    collection: str = knob(
        "handbook", "retrieve", "Collection",
        "The documents to search: the handbook, or a collection that you ingested.",
        min_length=1, max_length=200)
    top_k: int = knob(
        2, "retrieve", "Passages",
        "The most passages to retrieve. Each one lengthens the prompt, and so the wait and the bill.",
        "passages", ge=1, le=20)
    search: Literal["fused", "dense", "bm25"] = knob(
        "fused", "retrieve", "Search",
        "Dense matches meaning, BM25 matches words, and fused adds their scores.")
    rerank: Literal["never", "close calls", "always"] = knob(
        "close calls", "retrieve", "Rerank",
        "Have a slower model reread the best few. A close call is when the first two score nearly the same.")
    rerank_budget_ms: int = knob(
        120, "retrieve", "Time to rerank",
        "The reranker reads as many passages as fit in this time, up to eight.", "ms", 10, ge=10, le=2000)
    index: Literal["flat", "hnsw", "ivf-pq"] = knob(
        "flat", "retrieve", "Vector index",
        "Flat is exact. HNSW is quicker on large collections, and IVF-PQ smaller, but both can miss.")
    drop_duplicates: bool = knob(
        True, "retrieve", "Drop duplicates",
        "Leave out a passage that repeats a better one.")
    passage_budget: int = knob(
        512, "retrieve", "Room for passages",
        "After the best passage, add others only while they fit this.", "tokens", 32, ge=32, le=8192)
    min_relevance: float = knob(
        0.35, "retrieve", "Least relevance",
        "Ignore a passage whose cosine similarity is below this, unless it holds most of the prompt's words.",
        ge=0, le=1)
    only_sources: _Strings = knob(
        (), "retrieve", "Only these sources",
        "File names or titles to search, in any case. * stands for anything.", max_length=100)
    dated_from: _Day = knob(
        "", "retrieve", "Dated from",
        "Search only documents of this date or later: 2026, 2026-03 or 2026-03-04.", max_length=10)
    dated_until: _Day = knob(
        "", "retrieve", "Dated until",
        "Search only documents of this date or earlier.", max_length=10)
    key_sentence: bool = knob(
        True, "retrieve", "Point out the key sentence",
        "For a question, repeat the best-matching sentence and ask for a quotation. Small models need it.")
    require_source: bool = knob(
        False, "retrieve", "Decline without a source",
        "When nothing relevant is found, decline rather than let the model answer unaided.")
    guard_passages: bool = knob(
        True, "retrieve", "Passage guard",
        "Leave out a retrieved passage that reads like an injection. The handbook is trusted.")

    system_prompt: str = knob(
        "You are a helpful assistant. Answer briefly.", "assemble", "System prompt",
        "Standing instructions, used unless the conversation brings its own.", max_length=20_000)
    hierarchy: bool = knob(
        True, "assemble", "Instruction hierarchy",
        "Put system above developer, and documents below the user. Off, documents speak as the system.")
    canary: bool = knob(
        False, "assemble", "Canary",
        "Plant a secret code in the system prompt, so that the output screen can tell when it leaks.")
    context_tokens: int = knob(
        4096, "assemble", "Context window",
        "Room for prompt and answer together.", "tokens", 16, ge=64, le=8192)
    overflow: Literal["window", "summarise", "refuse"] = knob(
        "window", "assemble", "When it does not fit",
        "Drop the oldest turns, have the model summarise them at a cost, or refuse the request.")
    chat_template: bool = knob(
        True, "assemble", "Chat template",
        "Mark who said what, as the model was trained to expect. Without it the model just continues.")

    generate: bool = knob(
        True, "generate", "Generate",
        "Run the model. Switched off, only cached answers are served.")
    max_tokens: int = knob(
        128, "generate", "Longest answer",
        "Stop the answer after this many tokens.", "tokens", 16, ge=1, le=4096)
    reasoning_effort: Literal["none", "low", "medium", "high"] = knob(
        "none", "generate", "Reasoning effort",
        "Think first, for up to a quarter, half or three quarters of the longest answer. Hidden, but billed.")
    temperature: float = knob(
        0.0, "generate", "Temperature",
        "0 always takes the likeliest token. Higher is more varied and less reliable.", ge=0, le=2)
    top_p: float = knob(
        1.0, "generate", "Top p",
        "Sample only among the likeliest tokens that add up to this probability.", ge=0, le=1)
    seed: int | None = knob(
        None, "generate", "Seed",
        "Makes sampling repeatable. Left empty, every request draws afresh.", ge=-(2**63), le=2**63 - 1)
    stop: _Strings = knob(
        (), "generate", "Stop strings",
        "End the answer just before the first of these.", max_length=16)
    json_schema: str = knob(
        "", "generate", "JSON schema",
        'Allow only tokens that keep the answer valid under this schema, such as {"type": "object"}.',
        max_length=100_000)
    prefix_reuse: bool = knob(
        True, "generate", "Reuse prefixes",
        "Skip reading any start of the prompt that this tenant has sent before. Such tokens cost less.")
    speculation: Literal["off", "lookup", "draft"] = knob(
        "off", "generate", "Speculation",
        "Guess ahead from the prompt's own text, or with the small model drafting for the large one.")
    guesses: int = knob(
        4, "generate", "Guesses a step",
        "With speculation, the most tokens to guess ahead.", ge=1, le=16)
    queue_timeout_s: int = knob(
        300, "generate", "Queue deadline",
        "Give up on a request that has waited this long for a seat in the batch.", "s", ge=1, le=3600)
    stall_timeout_s: float = knob(
        8.0, "generate", "Stall timeout",
        "Give up on a model that makes no progress for this long, and keep what it wrote.",
        "s", 0.5, ge=0.5, le=600)
    retries: int = knob(
        2, "generate", "Retries",
        "Call a failing model again this often, after a random pause, unless it has begun to answer.",
        ge=0, le=5)
    fallback: Literal["never", "if auto", "always"] = knob(
        "if auto", "generate", "Fall back to the small model",
        "When the large model fails or the load is high. With always, even if it was asked for by name.")

    screen_output: bool = knob(
        True, "screen_output", "Screen output",
        "Run the layers below on the answer as it streams, and redact it as the prompt was.")
    moderate_output: bool = knob(
        True, "screen_output", "Output moderation",
        "Score each segment for harm before it is released.")
    check_code: bool = knob(
        True, "screen_output", "Code check",
        "Tag generated code that uses eval, a shell, a subprocess or the network. It is never run.")
    output_threshold: float = knob(
        0.5, "screen_output", "Output harm threshold",
        "Cut the answer off when its harm score is above this.", ge=0, le=1)
    hold_back: int = knob(
        6, "screen_output", "Hold back",
        "Tokens gathered for each check. More lets less of a bad answer out, but the stream starts later.",
        "tokens", ge=1, le=256)

    check_support: bool = knob(
        True, "check_support", "Check support",
        "When the answer is whole, check each sentence against the passages that it cites.")

    no_log: bool = knob(
        False, "settle", "No log",
        "Keep this request's text out of the log, the review queue and every cache.")
    monitor_abuse: bool = knob(
        True, "settle", "Abuse monitor",
        "Throttle a caller after repeated blocks, probing, a flood, or a key used from many addresses.")
    daily_requests: int = knob(
        100_000, "settle", "Requests a day",
        "The assumed traffic behind the cost of a day.", "requests", 10_000, ge=1, le=10_000_000_000)
    # fmt: on


SPECS = Knobs.specs()


def is_tuned(model: str) -> bool:
    return bool(re.fullmatch(_TUNED, model))


def is_model(name: str) -> bool:
    return name in SPECS["model"].choices or is_tuned(name)


def with_version(knobs: Knobs, version: str) -> Knobs:
    """A version is a model, or else a stored prompt."""
    return knobs.replace(model=version) if is_model(version) else knobs.replace(stored_prompt=version)
