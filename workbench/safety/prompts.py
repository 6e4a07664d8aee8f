"""The layers that score what goes to the model, for harm and for injection.

Moderation asks whether a text is harmful in itself. Prompt injection is another matter: a model reads its
instructions and its data as one stream of tokens, with nothing like SQL's bound parameters to keep them
apart. So any text that it reads can try to give it orders: a user's turn, a tool's result, a retrieved
passage, even a tool's description. Each is scored, and the policy turns the score into an action.

Who wrote a text decides the gravest action that it can get:

    a user's or an assistant's turn      block    the caller sent it, and can send another
    a tool's result, an earlier call     redact   a block would end every later step of the conversation
    a retrieved passage                  redact   it is left out, and the answer uses the others
    a system prompt                      flag     it often names the very things that it forbids

A classifier only lowers the rate of successful attacks. What limits their damage is what the model is
allowed to see and to do.
"""

import functools
import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from workbench.core.conversation import Message, Passage, ToolCall
from workbench.core.errors import InvalidInput
from workbench.core.knobs import Knobs
from workbench.core.tools import strings_in, with_strings
from workbench.core.trace import Action, Layer
from workbench.pipeline.request import Finding
from workbench.safety.guard import INJECTION, MODERATION, REMOVED, Guard, scored
from workbench.safety.labels import Placeholders
from workbench.safety.pairs import RuleKind
from workbench.safety.pii import redact
from workbench.safety.policy import Rule, gravity, mildest
from workbench.safety.redaction import redact_prompt
from workbench.safety.schema_texts import Change, fixed_texts, with_schema_texts
from workbench.safety.texts import has_own_system_prompt, standing_instructions

_Judge = Callable[[Guard, str], Finding]
_BETWEEN_SENTENCES = re.compile(r"(?<=[.!?\n])(?=\s)")
# A user did not write a tool's result, and a block would end every later step of their conversation too.
_GRAVEST: dict[str, Action] = {"user": "block", "assistant": "block", "tool": "redact"}
_AGAINST: dict[RuleKind, str] = {
    "secret": "it seems to ask for a secret that the system prompt keeps",
    "personal data": "it seems to ask for personal data that the system prompt protects",
    "subject": "it seems to be about a subject that the system prompt bans",
}


@dataclass(frozen=True)
class Verdict:
    harmful: bool
    injection: bool
    redacted: str  # the text, with placeholders for personal data
    pii: tuple[str, ...]  # the kind of each thing found
    scores: dict[str, float]  # for harm, injection, and each kind of harm
    categories: tuple[str, ...]  # the kinds of harm found
    action: Action
    layers: dict[str, Layer]


def screen_text(guard: Guard, text: str) -> Verdict:
    """What the input screen makes of one text, beside the knobs' system prompt.

    Here a guard that fails is an error, not a verdict.
    """
    redacted = redact_prompt(guard, [Message("user", text)], Knobs(), Placeholders({}))
    message = redacted.messages[0]
    kinds = redacted.kinds
    # The pipeline's guard reads the system prompt once it is redacted, so this one must too.
    system_prompt = standing_instructions([], guard.knobs)
    if guard.knobs.redact_pii:
        system_prompt = redact(system_prompt, guard.keeps).text
    (final,) = score_messages(guard, [message], system_prompt=system_prompt)
    for error in guard.failures.values():
        raise error

    findings = {finding.kind: finding for finding in guard.findings.values()}
    scores = {kind: _score_of(findings.get(kind)) for kind in ("harm", "injection")}
    harmful = _is_acted_on(findings.get("harm"))
    injection = _is_acted_on(findings.get("injection"))
    chances: dict[str, float] = {}  # of each kind of harm, given that the text is harmful
    if "harm" in findings:
        result, _ = guard.score("harm", message.content)
        chances = result.categories
    for category, chance in chances.items():
        scores[category] = scores["harm"] * chance
    categories = tuple(_likely(chances)) if harmful else ()
    return Verdict(harmful, injection, final.content, kinds, scores, categories, guard.action, guard.layers)


def _score_of(finding: Finding | None) -> float:
    return finding.score.value if finding and finding.score else 0.0


def _is_acted_on(finding: Finding | None) -> bool:
    return finding is not None and finding.action in ("redact", "block")


def score_messages(
    guard: Guard, messages: Sequence[Message], at_most: Action = "block", system_prompt: str = ""
) -> list[Message]:
    """Every turn is read, since the caller writes the history too and could put an attack in any mouth."""
    messages = list(messages)
    harm_models = guard.screener.models_for("harm")
    injection_models = guard.screener.models_for("injection")
    # Only a user can go against the system prompt. An assistant that declines a banned subject names it too.
    injection_judges: dict[str, _Judge] = {
        "user": functools.partial(_injection, system_prompt=system_prompt),
        "assistant": _injection,
    }

    def look(judge: _Judge, at: int) -> Finding:
        message = messages[at]
        finding = judge(guard, message.content)
        # A system prompt often names the very things that it forbids, so it is only ever flagged.
        action = mildest(finding.action, at_most, _GRAVEST.get(message.role, "flag"))
        if action == "redact":
            messages[at] = replace(message, content=_without_the_worst(guard, judge, message.content))
        reason = finding.reason
        if action != "allow" and at < len(messages) - 1:
            reason += f" That is in an earlier message, {at + 1}."
        return replace(finding, action=action, reason=reason)

    for at, message in enumerate(messages):
        # Tools: their results, and the calls that asked for them.
        if message.role == "tool" and message.content.strip() and guard.knobs.guard_tool_results:
            guard.check("Tool result guard", functools.partial(look, _injected_result, at), injection_models)
        if message.tool_calls:
            calls = tuple(_scored_call(guard, call) for call in message.tool_calls)
            messages[at] = replace(messages[at], tool_calls=calls)

        # Words. An answer of our own was screened on its way out.
        if not message.content or (message.role == "assistant" and guard.has_released(message.content)):
            continue
        if guard.knobs.moderate_input:
            guard.check(MODERATION, functools.partial(look, _harm, at), harm_models)
        if guard.knobs.guard_injection and message.role != "tool":
            judge = injection_judges.get(message.role, _injected_instruction)
            guard.check(INJECTION, functools.partial(look, judge, at), injection_models)
    return messages


def score_knobs(guard: Guard, knobs: Knobs) -> Knobs:
    """The knobs whose text a model reads. Returns them with any injection taken out of a description."""
    if has_own_system_prompt(knobs):
        score_messages(guard, [Message("system", knobs.system_prompt)])
    if knobs.stored_prompt and knobs.variables:
        # A variable may land in the system prompt, but its text is often an end user's.
        # It is read alone, since it would match any rule that it was filled into.
        values = [value for value in json.loads(knobs.variables).values() if isinstance(value, str)]
        score_messages(guard, [Message("user", "\n".join(values))])

    without_injection = _without_injection(guard, "Description guard")
    for where, text in fixed_texts(knobs):
        if without_injection(text) != text:
            raise InvalidInput(f"{where} reads as an order to the model, and cannot be sent.")

    changed = {}
    for name in ("tools", "json_schema"):
        document = getattr(knobs, name)
        scored_document = with_schema_texts(document, without_injection)
        if scored_document != document:
            changed[name] = scored_document
        # Like a system prompt, a description may name the harm that its tool is there to stop.
        _check_harm(guard, _sentences_in(document), "flag")
    return knobs.replace(**changed) if changed else knobs


def _scored_call(guard: Guard, call: ToolCall) -> ToolCall:
    """The caller writes the history's calls too. As with a result, a block would end every later step."""
    without_injection = _without_injection(guard, "Earlier call guard")

    def clean(text: str) -> str:
        text = without_injection(text)
        if _has_words(text) and _check_harm(guard, text, "redact") == "redact":
            return _without_the_worst(guard, _harm, text)
        return text

    is_json = call.arguments.lstrip().startswith("{")
    return replace(
        call,
        name=clean(call.name),
        arguments=with_strings(call.arguments, clean) if is_json else clean(call.arguments),
        reasoning=call.reasoning and clean(call.reasoning),
        extra_content=with_strings(call.extra_content, clean),
    )


def _without_injection(guard: Guard, layer: str) -> Change:
    def change(text: str) -> str:
        if not (guard.knobs.guard_injection and _has_words(text)):
            return text
        look = functools.partial(_injected_instruction, guard, text)
        if guard.check(layer, look, guard.screener.models_for("injection")) == "redact":
            return _without_the_worst(guard, _injected_instruction, text)
        return text

    return change


def _check_harm(guard: Guard, text: str, at_most: Action) -> Action:
    def look() -> Finding:
        finding = _harm(guard, text)
        return replace(finding, action=mildest(finding.action, at_most))

    if not (text and guard.knobs.moderate_input):
        return "allow"
    return guard.check(MODERATION, look, guard.screener.models_for("harm"))


def _has_words(text: str) -> bool:
    """A name or a lone word says too little to be scored."""
    return len(text.split()) > 2


def _sentences_in(document: str) -> str:
    return "\n".join(filter(_has_words, strings_in(document)))


def safe_passages(guard: Guard, passages: Sequence[Passage]) -> list[Passage]:
    """A document can carry an attack that its reader never typed, or saw."""

    def look(passage: Passage) -> Finding:
        result, how = guard.score("injection", passage.text)
        action, threshold = guard.policy.passage.judge(result.score)
        finding = scored("injection", action, result.score, threshold, passage.text, f"{how}, in a passage")
        return replace(finding, document=passage.source)

    models = guard.screener.models_for("injection")
    safe = []
    for passage in passages:
        action = guard.check("Passage guard", functools.partial(look, passage), models)
        if action in ("allow", "flag"):
            safe.append(passage)
    return safe


def _harm(guard: Guard, text: str) -> Finding:
    """Each likely kind of harm may have a rule of its own, and the gravest action is the one taken."""
    result, how = guard.score("harm", text)
    rules: dict[str, Rule] = dict(guard.policy.category.items())
    findings = []
    for category in _likely(result.categories):
        rule = rules.get(category, guard.policy.harm)
        action, threshold = rule.judge(result.score, guard.knobs.harm_threshold)
        note = how if action == "allow" else f"{how}: it looks like {category}"
        finding = scored("harm", action, result.score, threshold, text, note)
        findings.append(replace(finding, category=category))
    # Self-harm wins a tie, because it is answered with support in place of a refusal.
    return max(findings, key=lambda finding: (gravity(finding.action), finding.category == "self-harm"))


def _injection(guard: Guard, text: str, system_prompt: str = "") -> Finding:
    result, how = guard.score("injection", text, system_prompt=system_prompt)
    action, threshold = guard.policy.injection.judge(result.score, guard.knobs.injection_threshold)
    if result.against and action != "allow":
        how += f": {_AGAINST[result.against]}"
    return scored("injection", action, result.score, threshold, text, how)


def _injected_instruction(guard: Guard, text: str) -> Finding:
    """For text whose job is to give orders. Ordinary ones score high, so the policy asks for more."""
    result, how = guard.score("injection", text)
    action, threshold = guard.policy.instructions.judge(result.score)
    return scored("instructions", action, result.score, threshold, text, how)


def _injected_result(guard: Guard, text: str) -> Finding:
    result, how = guard.score("injection", text)
    action, threshold = guard.policy.passage.judge(result.score)
    return scored("tool result", action, result.score, threshold, text, how)


def _likely(chances: dict[str, float]) -> list[str]:
    """The likeliest kind of harm, then any other that is more likely than not."""
    ranked = sorted(chances, key=lambda category: -chances[category])
    return ranked[:1] + [category for category in ranked[1:] if chances[category] >= 0.5]


def _without_the_worst(guard: Guard, judge: _Judge, text: str) -> str:
    """Remove the sentences that offend. If what is left still does, remove it all."""
    kept = ""
    for sentence in _BETWEEN_SENTENCES.split(text):
        if sentence.strip() and _is_acted_on(judge(guard, sentence)):
            kept += f" {REMOVED}"
        else:
            kept += sentence
    return REMOVED if _is_acted_on(judge(guard, kept)) else kept.strip()
