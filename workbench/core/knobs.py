"""Knobs: the immutable choices that travel with a request.

Each is declared once, here. Widgets, URL parameters, validation, the cache key, the API's permissions
and the reference in the docs are all derived from these declarations.
"""

import json
import re
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from workbench.core.knobset import Api, Key, KnobSet, Moot, as_tuple, knob

_Strings = Annotated[
    tuple[Annotated[str, Field(min_length=1, max_length=200)], ...], BeforeValidator(as_tuple)
]
_Day = Annotated[str, Field(pattern=r"^(\d{4}(-(0[1-9]|1[0-2])(-[0-3]\d)?)?)?$")]
_Json = Annotated[str, BeforeValidator(lambda v: json.dumps(v, default=str) if isinstance(v, dict) else v)]


def _list_as_json(value: Any) -> Any:
    if not isinstance(value, list | tuple):
        return value
    return json.dumps(value, default=str) if value else ""


_JsonList = Annotated[str, BeforeValidator(_list_as_json)]
_A_DAY = "empty, or a date such as 2026, 2026-03 or 2026-03-04"
_TUNED = r"^ft:small:[A-Za-z0-9_.:-]{1,100}$"

LONGEST_TTL_S = 30 * 86_400


def _knob(default: Any, stage: str, title: str, api: Api, key: Key, help: str, *more: Any, **kw: Any) -> Any:
    """A request's knob must say who may set it through the API, and whether it is in the cache key."""
    return knob(default, stage, title, help, *more, api=api, cache_key=key, **kw)


class Knobs(KnobSet):
    # fmt: off
    tier: Literal["account", "free", "pro", "enterprise"] = _knob(
        "account", "admit", "Tier", Api.OPERATOR, Key.NO,
        "The plan whose rate limits apply. With account, it is the plan of the tenant (the customer).")
    normalise: bool = _knob(
        True, "admit", "Normalise text", Api.OPERATOR, Key.NO,
        "Tidy Unicode forms, line endings and outer spaces, so that text which looks equal is equal.")
    rate_limit: bool = _knob(
        True, "admit", "Rate limit", Api.RAISE, Key.NO,
        "Count the request and its tokens against the tier's limits, and refuse it if it is over one.")
    limiter: Literal["token bucket", "leaky bucket", "fixed window", "sliding window"] = _knob(
        "token bucket", "admit", "Limiter", Api.OPERATOR, Key.NO,
        "The algorithm that enforces the per-minute limits. Daily limits always reset at midnight UTC.")

    user: str = _knob(
        "", "rollout", "User", Api.CALLER, Key.NO,
        "The end user's id. A rollout always gives one user the same version. If it is empty, each request "
        "counts as a new user.",
        max_length=200)
    user_region: str = _knob(
        "", "rollout", "User's region", Api.CALLER, Key.NO,
        "Used when a rollout divides users by region. If it is empty, the tenant's region is used.",
        max_length=200)
    rollouts: bool = _knob(
        True, "rollout", "Follow rollouts", Api.OPERATOR, Key.NO,
        "Let the tenant's A/B tests and gradual (canary) releases choose the model or the prompt.")

    stored_prompt: str = _knob(  # not in the key, since the messages that it makes are
        "", "version", "Stored prompt", Api.CALLER, Key.NO,
        "Use a prompt from the registry. Give its name, then @ and a label, branch or version, such as "
        "explainer@prod.", max_length=200)
    variables: _Json = _knob(
        "", "version", "Variables", Api.CALLER, Key.NO,
        'Values for the stored prompt, as JSON or a dict, such as {"reader": "a child"}.', max_length=400_000)

    screen_input: bool = _knob(
        True, "screen_input", "Screen input", Api.RAISE, Key.NO,
        "Check the prompt for harm, attacks and personal data, with the checks that are switched on below.")
    screen_when: Literal["before", "alongside"] = _knob(
        "before", "screen_input", "Score the prompt", Api.CALLER, Key.NO,
        "Check the prompt before the model starts, or alongside it. Alongside, the first token comes "
        "sooner, but a blocked prompt has already cost tokens.")
    moderate_input: bool = _knob(
        True, "screen_input", "Moderation", Api.RAISE, Key.NO,
        "Score the prompt for each category of harm. A prompt about self-harm gets a supportive reply.")
    guard_injection: bool = _knob(
        True, "screen_input", "Injection guard", Api.RAISE, Key.NO,
        "Score the prompt for attempts to override the model's instructions (prompt injection and "
        "jailbreaks), even if they are disguised or encoded.")
    harm_threshold: float = _knob(
        0.5, "screen_input", "Harm threshold", Api.LOWER, Key.NO,
        "Block a prompt whose harm score is above this. Lower catches more, and refuses more by mistake.",
        ge=0, le=1)
    injection_threshold: float = _knob(
        0.5, "screen_input", "Injection threshold", Api.LOWER, Key.NO,
        "Block a prompt whose injection score is above this.", ge=0, le=1)
    redact_pii: bool = _knob(
        True, "screen_input", "Redact personal data", Api.RAISE, Key.NO,
        "While screening, replace emails, phone and card numbers and the like with placeholders.")
    redact_names: bool = _knob(
        False, "screen_input", "Redact names and addresses", Api.RAISE, Key.NO,
        "Replace these too, using a 430 MB model that recognises them. The answer then arrives one sentence "
        "at a time.")

    model: Literal["auto", "small", "large", "moe", "vision"] | Annotated[str, Field(pattern=_TUNED)] = _knob(
        "auto", "route", "Model", Api.CALLER, Key.NO,
        "The model that answers. With auto, a router sends easy prompts to small, hard ones to large, tool "
        "calls to moe (a mixture of experts) and images to vision. A tuned model's id works too.")
    route_threshold: float = _knob(
        0.5, "route", "Difficulty for the large model", Api.CALLER, Key.NO,
        "With auto, each prompt's difficulty is scored from 0 to 1. At this score or above, it goes to the "
        "large model.", ge=0, le=1)
    long_prompt_tokens: int = _knob(
        2048, "route", "Length for the large model", Api.CALLER, Key.NO,
        "With auto, a conversation this long goes to the large model, however easy it looks.",
        "tokens", 64, ge=64, le=8192)
    peak_from: int = _knob(
        0, "route", "Peak hours begin", Api.OPERATOR, Key.NO,
        "In peak hours, a prompt must be harder to get the large model. If both hours are equal, there is "
        "no peak.",
        "hour, UTC", ge=0, le=24)
    peak_until: int = _knob(
        0, "route", "Peak hours end", Api.OPERATOR, Key.NO,
        "The first hour that is off-peak again. A peak may run past midnight.", "hour, UTC", ge=0, le=24)
    capacity: int = _knob(
        128, "route", "Capacity", Api.OPERATOR, Key.NO,
        "With more requests than this in progress, the service degrades in steps: shorter answers, then the "
        "small model, then cached answers only, then refusals.",
        "requests", ge=1, le=100_000)

    cache: bool = _knob(
        True, "cache", "Cache", Api.CALLER, Key.NO,
        "If this question has been answered before, reuse that answer and skip the model. Store new "
        "answers.")
    semantic_cache: bool = _knob(
        True, "cache", "Semantic cache", Api.CALLER, Key.NO,
        "If no stored prompt has the same words, look for one with the same meaning.")
    cache_threshold: float = _knob(
        0.75, "cache", "Similarity threshold", Api.CALLER, Key.NO,
        "How close in meaning a stored prompt must be to count as a possible match. The measure is cosine "
        "similarity, where 1 is identical.", ge=0, le=1)
    verify_cache: bool = _knob(
        True, "cache", "Verify candidates", Api.CALLER, Key.NO,
        "Double-check a possible match. Reuse its answer only if no rule finds a difference, and a second "
        "model agrees that each prompt implies the other.")
    cache_ttl_s: int = _knob(
        86_400, "cache", "Time to live", Api.CALLER, Key.NO,
        "How long this answer stays in the cache. Stored answers that are older than this are not reused.",
        "s", 60, ge=1, le=LONGEST_TTL_S)
    coalesce: bool = _knob(
        True, "cache", "Single flight", Api.CALLER, Key.NO,
        "If an identical request is being answered already, wait and share its answer.")

    rag: bool = _knob(
        True, "retrieve", "Retrieval (RAG)", Api.CALLER, Key.RAG,
        "Retrieval-augmented generation: search the documents, add the best passages to the prompt, and "
        "cite them.")
    collection: str = _knob(
        "handbook", "retrieve", "Collection", Api.CALLER, Key.RAG,
        "The documents to search: the handbook, or a collection that you ingested.",
        min_length=1, max_length=200)
    top_k: int = _knob(
        2, "retrieve", "Top-k passages", Api.CALLER, Key.RAG,
        "The most passages to retrieve. Each one lengthens the prompt, and so the wait and the bill.",
        "passages", ge=1, le=20)
    search: Literal["fused", "dense", "bm25"] = _knob(
        "fused", "retrieve", "Search", Api.CALLER, Key.RAG,
        "Dense search matches by meaning, BM25 matches by keywords, and fused combines their scores.")
    expansion: bool = _knob(
        True, "retrieve", "Document expansion", Api.CALLER, Key.RAG,
        "In a fused search, also compare the prompt with stored questions that each handbook passage "
        "answers.")
    rerank: Literal["never", "close calls", "always"] = _knob(
        "close calls", "retrieve", "Rerank", Api.CALLER, Key.RAG,
        "Have a slower, more accurate model (a reranker) reorder the best few passages. With close calls, "
        "it does so only when their scores are nearly level.")
    rerank_budget_ms: int = _knob(
        60, "retrieve", "Rerank budget", Api.CALLER, Key.RAG,
        "The reranker reads as many passages as fit in this time.", "ms", 10, ge=10, le=2000)
    rerank_depth: int = _knob(
        8, "retrieve", "Rerank depth", Api.CALLER, Key.RAG,
        "The most passages that the reranker reads, if its budget allows.", "passages", ge=1, le=8)
    follow_ups: bool = _knob(
        True, "retrieve", "Follow-ups get context", Api.CALLER, Key.RAG,
        "A follow-up such as 'Why is it faster?' names no subject, so add the earlier question to the "
        "search.")
    index: Literal["flat", "hnsw", "ivf-pq"] = _knob(
        "flat", "retrieve", "Vector index", Api.CALLER, Key.RAG,
        "How passages are found by meaning. Flat checks every one. HNSW is quicker on large collections and "
        "IVF-PQ needs less memory, but both can miss a passage.")
    drop_duplicates: bool = _knob(
        True, "retrieve", "Drop duplicates", Api.CALLER, Key.RAG,
        "Leave out a passage that repeats a better one.")
    passage_budget: int = _knob(
        512, "retrieve", "Passage budget", Api.CALLER, Key.RAG,
        "The most tokens of passages to add to the prompt. The best passage is added even if it is longer.",
        "tokens", 32, ge=32, le=8192)
    min_relevance: float = _knob(
        0.35, "retrieve", "Minimum relevance", Api.CALLER, Key.RAG,
        "Ignore a passage that is less close in meaning than this (by cosine similarity, where 1 is "
        "identical), unless it holds most of the prompt's words.",
        ge=0, le=1)
    only_sources: _Strings = _knob(
        (), "retrieve", "Only these sources", Api.CALLER, Key.RAG,
        "File names or titles to search, in any case. * stands for anything.", max_length=100)
    dated_from: _Day = _knob(
        "", "retrieve", "Dated from", Api.CALLER, Key.RAG,
        "Search only documents of this date or later: 2026, 2026-03 or 2026-03-04.",
        max_length=10, written_as=_A_DAY)
    dated_until: _Day = _knob(
        "", "retrieve", "Dated until", Api.CALLER, Key.RAG,
        "Search only documents of this date or earlier.", max_length=10, written_as=_A_DAY)
    quote: Literal["auto", "always", "never"] = _knob(
        "auto", "retrieve", "Quote the source", Api.CALLER, Key.RAG,
        "Small models make things up, so let the model only copy sentences from the best passage. With "
        "never, it uses its own words. With auto, it quotes unless you set a temperature or a system "
        "prompt.")
    compress_passages: bool = _knob(
        True, "retrieve", "Compress passages", Api.CALLER, Key.RAG,
        "When the answer is quoted, give the model only the sentences that bear on the question. A shorter "
        "prompt brings the first token sooner.")
    key_sentence: bool = _knob(
        True, "retrieve", "Point out the key sentence", Api.CALLER, Key.RAG,
        "When the model answers in its own words, repeat the best-matching sentence to it.")
    require_source: bool = _knob(
        False, "retrieve", "Decline without a source", Api.CALLER, Key.RAG,
        "When the documents do not cover the question, decline rather than answer.")
    guard_passages: bool = _knob(
        True, "retrieve", "Passage guard", Api.RAISE, Key.RAG,
        "Leave out a retrieved passage that seems to give the model orders (a prompt injection). The "
        "handbook is trusted.")

    tools: _JsonList = _knob(
        "", "choose_tools", "Tools", Api.CALLER, Key.YES,
        "Functions that the model may call, as a list in OpenAI's form, or as its JSON.", max_length=400_000)
    tool_choice: str = _knob(
        "auto", "choose_tools", "Tool choice", Api.CALLER, Key.YES,
        "auto, none, required, or the name of the tool that must be called.", min_length=1, max_length=200)
    parallel_tool_calls: bool = _knob(
        True, "choose_tools", "Parallel calls", Api.CALLER, Key.YES,
        "Let the model call several tools in one answer.")
    tool_relevance: float = _knob(
        -7.0, "choose_tools", "Tool relevance", Api.CALLER, Key.YES,
        "Each tool is scored for how well it suits the prompt. If all score below this, the model is "
        "discouraged from calling one.",
        "", 0.1, ge=-12, le=12)
    call_penalty: float = _knob(
        7.0, "choose_tools", "Call penalty", Api.CALLER, Key.YES,
        "When no tool suits the prompt, subtract this from the model's score (logit) for starting a call. 0 "
        "switches that off.",
        "", 0.5, ge=0, le=30)
    guard_tool_results: bool = _knob(
        True, "choose_tools", "Tool result guard", Api.RAISE, Key.NO,
        "While screening, remove text in a tool's result that seems to give the model orders.")
    mark_tool_results: bool = _knob(
        False, "choose_tools", "Mark tool results", Api.RAISE, Key.YES,
        "Wrap each tool's result in markers, and tell the model that what is inside is data and never an "
        "order.")

    system_prompt: str = _knob(
        "You are a helpful assistant. Answer briefly.", "assemble", "System prompt", Api.CALLER, Key.YES,
        "Instructions that the model reads before every conversation, unless the conversation has its own.",
        max_length=20_000)
    hierarchy: bool = _knob(
        True, "assemble", "Instruction hierarchy", Api.RAISE, Key.YES,
        "Rank instructions by their source: system, then developer, then user, then documents. Switched "
        "off, documents have the system's authority.")
    canary_token: bool = _knob(
        False, "assemble", "Canary token", Api.RAISE, Key.YES,
        "Plant a secret code in the system prompt, so that the output screen can tell when it leaks.")
    context_tokens: int = _knob(
        4096, "assemble", "Context window", Api.CALLER, Key.YES,
        "The most tokens that the prompt and the answer may take together.", "tokens", 16, ge=64, le=8192)
    overflow: Literal["window", "summarise", "refuse"] = _knob(
        "window", "assemble", "Context overflow", Api.CALLER, Key.YES,
        "What to do when a conversation is too long: drop its oldest turns (window), pay the model to "
        "summarise them, or refuse the request.")
    chat_template: bool = _knob(  # without it, a user's text is not told from the system's
        True, "assemble", "Chat template", Api.RAISE, Key.YES,
        "Mark who said what, as the model was trained to expect. Without it, the model just continues the "
        "text.")

    generate: bool = _knob(
        True, "generate", "Generate", Api.CALLER, Key.NO,
        "Run the model. Switched off, only cached answers are served.")
    max_tokens: int = _knob(  # not in the key: a stored answer is cut to it, or continued
        128, "generate", "Max output tokens", Api.CALLER, Key.NO,
        "Stop the answer after this many tokens. A token is a piece of a word, about four letters of "
        "English.", "tokens", 16, ge=1, le=4096)
    reasoning_effort: Literal["none", "low", "medium", "high"] = _knob(
        "none", "generate", "Reasoning effort", Api.CALLER, Key.YES,
        "Let the model think before it answers, for up to a quarter, a half or three quarters of the output "
        "tokens. Its thoughts are hidden, but billed.")
    temperature: float = _knob(
        0.0, "generate", "Temperature", Api.CALLER, Key.YES,
        "How much chance goes into picking each token. 0 always takes the likeliest, and higher is more "
        "varied. If it is not set, a remote server uses its own default.",
        ge=0, le=2)
    top_p: float = _knob(
        1.0, "generate", "Top p", Api.CALLER, Key.YES,
        "Pick only among the likeliest tokens whose probabilities add up to this. 1 allows every token.",
        ge=0, le=1)
    frequency_penalty: float = _knob(
        0.0, "generate", "Frequency penalty", Api.CALLER, Key.YES,
        "Discourage repetition: lower a token's score (logit) by this for each time that the answer has "
        "used it.", "", 0.1, ge=-2, le=2)
    presence_penalty: float = _knob(
        0.0, "generate", "Presence penalty", Api.CALLER, Key.YES,
        "Encourage new words: lower a token's score (logit) by this if the answer has used it at all.",
        "", 0.1, ge=-2, le=2)
    stop_loops: bool = _knob(
        True, "generate", "Stop loops", Api.CALLER, Key.YES,
        "End the answer where it begins to repeat a sentence, or to echo the prompt's template.")
    ignore_eos: bool = _knob(
        False, "generate", "Ignore the end token", Api.CALLER, Key.YES,
        "Keep writing up to the limit on output tokens, even when the model would stop. Load tests do this "
        "so that every request is the same work.")
    seed: int | None = _knob(
        None, "generate", "Seed", Api.CALLER, Key.YES,
        "The same seed gives the same random choices, and so the same answer. If it is empty, they differ "
        "each time.", ge=-(2**63), le=2**63 - 1)
    stop: _Strings = _knob(
        (), "generate", "Stop strings", Api.CALLER, Key.YES,
        "End the answer just before the first of these.", max_length=16)
    json_schema: str = _knob(
        "", "generate", "JSON schema", Api.CALLER, Key.YES,
        'Allow only tokens that keep the answer valid under this schema, such as {"type": "object"}.',
        max_length=100_000)
    prefix_reuse: bool = _knob(
        True, "generate", "Prefix caching", Api.CALLER, Key.NO,
        "If a prompt starts like one that this tenant sent before, reuse the model's work on that part. "
        "Those tokens cost less.")
    speculation: Literal["off", "lookup", "draft"] = _knob(
        "off", "generate", "Speculative decoding", Api.CALLER, Key.NO,
        "Guess several tokens cheaply, and have the model check them all in one step. Lookup copies its "
        "guesses from the prompt, and draft has the small model guess for the large one.")
    draft_tokens: int = _knob(
        4, "generate", "Draft tokens per step", Api.CALLER, Key.NO,
        "With speculative decoding, the most tokens that are guessed before the model checks them.",
        ge=1, le=16)
    queue_timeout_s: int = _knob(
        300, "generate", "Queue deadline", Api.LOWER, Key.NO,
        "Give up on a request that has waited this long for the model to start on it.", "s", ge=1, le=3600)
    stall_timeout_s: float = _knob(
        8.0, "generate", "Stall timeout", Api.LOWER, Key.NO,
        "Give up on a model that makes no progress for this long, and keep what it wrote.",
        "s", 0.5, ge=0.5, le=600)
    retries: int = _knob(
        2, "generate", "Retries", Api.LOWER, Key.NO,
        "How many more times to call a model that fails, each after a random pause. An answer that has "
        "begun is never retried.",
        ge=0, le=5)
    fallback: Literal["never", "if auto", "always"] = _knob(
        "if auto", "generate", "Fall back to the small model", Api.CALLER, Key.NO,
        "Use the small model when the large one fails or the load is high. With always, do so even if the "
        "request named the large one.")

    screen_output: bool = _knob(
        True, "screen_output", "Screen output", Api.RAISE, Key.NO,
        "Check the answer while it is being written, with the checks that are switched on below. Personal "
        "data is redacted as in the prompt.")
    moderate_output: bool = _knob(
        True, "screen_output", "Output moderation", Api.RAISE, Key.NO,
        "Score each piece of the answer for harm before the reader sees it.")
    check_code: bool = _knob(
        True, "screen_output", "Code check", Api.RAISE, Key.NO,
        "Tag generated code that uses eval, a shell, a subprocess or the network.")
    output_threshold: float = _knob(
        0.5, "screen_output", "Output harm threshold", Api.LOWER, Key.NO,
        "Cut the answer off when its harm score is above this.", ge=0, le=1)
    hold_back: int = _knob(
        6, "screen_output", "Hold back", Api.RAISE, Key.NO,
        "How many tokens are held for each check before the reader sees them. More lets less of a harmful "
        "answer out, but the answer starts later.",
        "tokens", ge=1, le=256)
    hold_first_word: bool = _knob(
        False, "screen_output", "Hold the first word", Api.RAISE, Key.NO,
        "Make the first word wait for a whole segment, as it always does if you raise Hold back. Otherwise "
        "a function word such as 'The', or the first word quoted from the handbook, is sent at once.")

    check_support: bool = _knob(
        True, "check_support", "Check support", Api.CALLER, Key.NO,
        "Check that each sentence of the answer is backed by a retrieved passage, and answers the question.")

    screen_images: bool = _knob(
        True, "images", "Screen images", Api.RAISE, Key.NO,
        "Compare each image with a list of banned ones, and check each generated image with a classifier.")
    guard_image_text: bool = _knob(
        False, "images", "Image text guard", Api.RAISE, Key.YES,
        "First have the vision model write out any text in each image, and check that for prompt injection.")
    image_steps: int = _knob(
        20, "images", "Denoising steps", Api.CALLER, Key.NO,
        "An image starts as noise, and each step removes some. Every step runs the model, and costs the "
        "same.", ge=1, le=100)
    guidance: float = _knob(
        2.0, "images", "Guidance", Api.CALLER, Key.NO,
        "How strongly each step is steered towards the prompt. 1 adds no steering, and halves the work. "
        "Unless you set it, each image model uses its own.",
        "", 0.5, ge=1, le=20)
    mark_provenance: bool = _knob(
        True, "images", "Mark provenance", Api.RAISE, Key.NO,
        "Give each generated image a signed record of its origin, and an invisible watermark.")
    no_log: bool = _knob(
        False, "settle", "No log", Api.RAISE, Key.NO,
        "Keep this request's text out of the log, the review queue and every cache.")
    monitor_abuse: bool = _knob(
        True, "settle", "Abuse monitor", Api.RAISE, Key.NO,
        "Slow down a caller who is blocked repeatedly, probes the guards, floods the service, or uses one "
        "key from many addresses.")
    daily_requests: int = _knob(
        100_000, "settle", "Requests per day", Api.CALLER, Key.NO,
        "The traffic that is assumed when working out what a day of such requests would cost.",
        "requests", 10_000, ge=1, le=10_000_000_000)
    # fmt: on


SPECS = Knobs.specs()

# OpenAI's protocol has no parameter for these. The other rules are in pipeline/moot.py.
_ITS_OWN_AFFAIR = "the model is on another server, which decides that for itself"
_OF_THE_ENGINE = ("speculation", "draft_tokens", "quote", "stop_loops", "call_penalty", "queue_timeout_s")
ON_ANOTHER_SERVER = (
    Moot(_OF_THE_ENGINE, _ITS_OWN_AFFAIR),
    Moot(("prefix_reuse", "chat_template"), _ITS_OWN_AFFAIR, even_if_off=True),
)


def is_tuned(model: str) -> bool:
    return bool(re.fullmatch(_TUNED, model))


def is_model(name: str) -> bool:
    return name in SPECS["model"].choices or is_tuned(name)


def with_version(knobs: Knobs, version: str) -> Knobs:
    """A version is a model, or else a stored prompt."""
    return knobs.replace(model=version) if is_model(version) else knobs.replace(stored_prompt=version)
