"""How a model writes: text becomes tokens, each pass scores every possible next token, and one is picked.

One run can be told at three depths, so that a course can come back to the same picture as it goes on:

    tokens   the tokens, the probabilities and the pick, with none of the words below
    steps    also which tokens go through the model in prefill and in each decode step, and the time taken
    cache    also the KV cache, which is why a decode step needs only one token
"""

from collections.abc import Iterator
from statistics import median
from typing import TYPE_CHECKING, Any, Literal

from workbench.animations.animation import Animation, Frame
from workbench.animations.chips import bare, chip_width, fitted, shortened, visible
from workbench.animations.picture import ModelPicture
from workbench.animations.traces.results import Candidate, Generation, Pass
from workbench.animations.traces.starting import trace_text
from workbench.core.formatting import counted, duration, percent, quantity
from workbench.core.knobset import KnobSet, Moot, knob
from workbench.experiments.running import Experiment

if TYPE_CHECKING:
    from workbench.bench import Workbench

Detail = Literal["tokens", "steps", "cache"]

_ROW_WIDTH = 758
_ID_DIGIT_WIDTH = 7.6  # with a little room between two ids
_TEXT_COLUMNS = 94
_NAME_COLUMNS = 6  # under a column of the KV cache
_SURE = 0.75
_UNSURE = 0.4
_PASSES_TOLD_SLOWLY = 2


class GenerationKnobs(KnobSet):
    # fmt: off
    text: str = knob(
        "The Eiffel Tower stands in the city of", "generation", "Your text",
        "The model continues its first 32 tokens. Try a rare word, a long number or an emoji.",
        max_length=2000)
    temperature: float = knob(
        0.8, "generation", "Temperature",
        "At 0 the likeliest token is always picked. Higher values give unlikely tokens more of a chance.",
        "", 0.1, ge=0, le=2)
    seed: int = knob(
        0, "generation", "Seed",
        "It decides the random numbers. Change it to get another answer to the same text.", ge=0, le=9999)
    detail: Detail = knob(
        "tokens", "generation", "Show",
        "How much of the model's work is drawn.")
    # fmt: on

    def moot(self) -> Iterator[Moot]:
        if not self.temperature:
            yield Moot(["seed"], "a temperature of 0 always takes the likeliest token")


def run(bench: "Workbench", knobs: GenerationKnobs | None = None) -> Experiment[Generation]:
    knobs = knobs or GenerationKnobs()
    return trace_text(bench, "generation:generate", knobs.text, knobs.temperature, knobs.seed)


def animate(trace: Generation, knobs: GenerationKnobs) -> Animation:
    detail = knobs.detail
    frames = _opening(trace, detail)
    for index in range(len(trace.passes)):
        is_slow = index < _PASSES_TOLD_SLOWLY
        scoring = _TELL_PASS[detail](trace, index)
        frames.append(Frame(scoring, _state("scored", index), 4.5 if is_slow else 2))
        frames.append(Frame(_tell_pick(trace, index), _state("picked", index), 4 if is_slow else 2))
    frames.append(Frame(_tell_end(trace, detail), _state("done", len(trace.passes) - 1)))

    setting = _chips(trace) | {
        "detail": detail,
        "text": shortened(knobs.text, _TEXT_COLUMNS),
        "layers": trace.layers,
        "passes": [_drawn_pass(trace, index, detail) for index in range(len(trace.passes))],
    }
    basis = f"Measured on {trace.model}."
    return Animation("generation", "A model writing, one token at a time", basis, frames, setting, height=320)


# What is drawn


def _state(stage: str, index: int | None = None) -> dict[str, Any]:
    return {"stage": stage, "pass": index}


def _chips(trace: Generation) -> dict[str, Any]:
    """The prompt's tokens and then the answer's, each wide enough for its text and for its id."""
    tokens = [*trace.prompt, *(one.picked.token for one in trace.passes)]
    texts = [visible(token.text) for token in tokens]
    widths = [
        max(chip_width(text), _ID_DIGIT_WIDTH * len(str(token.id)))
        for text, token in zip(texts, tokens, strict=True)
    ]
    places, scale = fitted(widths, _ROW_WIDTH, most_rows=2)
    chips = [
        {"text": text, "name": shortened(bare(token.text), _NAME_COLUMNS), "id": token.id, **place._asdict()}
        for text, token, place in zip(texts, tokens, places, strict=True)
    ]
    return {"chips": chips, "scale": scale, "promptTokens": len(trace.prompt)}


def _drawn_pass(trace: Generation, index: int, detail: Detail) -> dict[str, Any]:
    this = trace.passes[index]
    length = len(trace.prompt) + index
    # Until a course has taught decode steps, it is enough to know that the pick depends on all the text.
    first_in = 0 if detail == "tokens" else length - this.tokens_in
    if detail == "tokens":
        title = "The model"
        note = f"is given all {length} tokens" if length > 1 else "is given 1 token"
    else:
        title = f"Decode step {index}" if index else "Prefill"
        note = f"{counted(this.tokens_in, 'token')} in, {duration(this.seconds)}"
    return {
        "title": title,
        "note": note,
        "firstIn": first_in,
        "length": length,
        "ms": this.seconds * 1000,
        "bars": _bars(trace, this),
        "picked": _picked_bar(this),
        "draw": this.draw,
        "cacheSize": _cache_size(trace, length),
    }


def _bars(trace: Generation, this: Pass) -> list[dict[str, Any]]:
    """The likeliest tokens, and then one bar for the rest of the vocabulary."""
    shares = [_share(this, candidate) for candidate in this.likeliest]
    texts = [visible(candidate.token.text) for candidate in this.likeliest]
    shares.append(max(0.0, 1 - sum(shares)))
    texts.append(f"{trace.vocabulary - len(this.likeliest):,} others")
    return [
        {"text": text, "share": share, "percent": _percent(share)}
        for text, share in zip(texts, shares, strict=True)
    ]


def _picked_bar(this: Pass) -> int:
    return this.likeliest.index(this.picked) if this.picked in this.likeliest else len(this.likeliest)


def _share(this: Pass, candidate: Candidate) -> float:
    """Under greedy decoding every chance is 0 or 1, so the model's own probabilities say more."""
    return candidate.probability if this.draw is None else candidate.chance


def _percent(share: float) -> str:
    """No token is ever certain, or impossible."""
    if share < 0.01:
        return "<1%"
    return ">99%" if share > 0.99 else percent(share)


def _cache_size(trace: Generation, tokens: int) -> str:
    each = quantity(trace.kv_bytes_per_token, "B")
    return f"{counted(tokens, 'token')} × {each} = {quantity(tokens * trace.kv_bytes_per_token, 'B')}"


# What is said


def _opening(trace: Generation, detail: Detail) -> list[Frame]:
    tokens = counted(len(trace.prompt), "token")
    if trace.cut_tokens:
        cut = f"Only the first {tokens} of your text fit this picture."
    else:
        cut = f"The text is cut into {tokens}."
    if detail == "steps":
        return [Frame(f"{cut} Play, and watch how many of them go into the model each time.", _state("cut"))]
    if detail == "cache":
        return [Frame(f"{cut} The model has read none yet, so the KV cache is empty.", _state("cut"))]

    if any(token.text.startswith("‹") and len(token.text) > 1 for token in trace.prompt):
        signs = "A token in ‹ › is part of a character, written as bytes."
    else:
        signs = "The sign ␣ marks a space."
    whole = "This is the text that the model will continue. But a model can only work with numbers."
    numbered = f"{cut} The model sees only the id under each: its place in a fixed list. {signs}"
    return [Frame(whole, _state("whole"), 3), Frame(numbered, _state("cut"), 5)]


def _tell_scores(trace: Generation, index: int) -> str:
    this = trace.passes[index]
    best = this.likeliest[0]
    share = _share(this, best)
    favourite = f"{_quoted(best)} gets {_percent(share).replace('>', 'over ')}"
    if index == 0:
        return f"The model gives a probability to all {trace.vocabulary:,} tokens in its list. {favourite}."
    if index == 1:
        return f"The text is one token longer, and the model is asked again what comes next. {favourite}."
    if share >= _SURE:
        return f"Here the model is fairly sure: {favourite}."
    if share < _UNSURE:
        return f"The text could go many ways. The favourite, {_quoted(best)}, gets only {_percent(share)}."
    return f"The favourite {favourite}, so other tokens have a real chance too."


def _tell_step(trace: Generation, index: int) -> str:
    this = trace.passes[index]
    took = duration(this.seconds)
    if index == 0:
        return (
            f"Prefill: the whole prompt, {counted(this.tokens_in, 'token')}, goes through the model in one "
            f"forward pass. It takes {took}, and gives the probabilities for the answer's first token."
        )
    if index == 1:
        return (
            "Decode: only the token that was just picked goes through the model, which has kept its work on "
            f"the earlier ones. This forward pass takes {took}."
        )
    return f"Decode step {index} could not begin until its token had been picked. It takes {took}."


def _tell_cache(trace: Generation, index: int) -> str:
    cached = len(trace.prompt) + index - 1
    if index == 0:
        return (
            f"Prefill: each of the model's {trace.layers} layers works out a key and a value for each token "
            "of the prompt, and writes them to the KV cache. Each token gets one column."
        )
    if index == 1:
        return (
            "Decode: only the newest token goes in. To look back at the earlier ones, the model reads their "
            "columns and does not work them out again. Then the cache has one more column."
        )
    each = quantity(trace.kv_bytes_per_token, "B")
    return f"Decode step {index} reads all {cached} earlier columns, and writes one new column of {each}."


_TELL_PASS = {"tokens": _tell_scores, "steps": _tell_step, "cache": _tell_cache}


def _tell_pick(trace: Generation, index: int) -> str:
    this = trace.passes[index]
    token = _quoted(this.picked)
    if this.draw is None:
        return f"At temperature 0 the likeliest token is always picked, so {token} is added to the text."
    if index == 0:
        return (
            "To pick one, the probabilities are laid end to end and a random number points at a place along "
            f"them. It lands on {token}, which is added to the text."
        )
    if this.picked == this.likeliest[0]:
        return f"The random number lands on the favourite, {token}, which is added to the text."
    return (
        f"The random number misses the favourite and lands on {token}, whose probability was "
        f"{_percent(this.picked.chance)}. This is why the same text can get different answers."
    )


def _tell_end(trace: Generation, detail: Detail) -> str:
    written = counted(len(trace.passes), "token")
    prefill, *decodes = trace.passes
    if detail == "cache":
        size = _cache_size(trace, len(trace.prompt) + len(decodes))
        return (
            f"The KV cache has grown to {size}. It belongs to this one request, and is needed until the "
            "answer ends. The last token has no column, since it never went in."
        )
    if detail == "steps" and decodes:
        typical = duration(median(step.seconds for step in decodes))
        return (
            f"One forward pass read the prompt's {counted(prefill.tokens_in, 'token')} in "
            f"{duration(prefill.seconds)}. After the answer's first token, each of the other {len(decodes)} "
            f"needed a pass of its own, of about {typical}."
        )
    if trace.ended:
        return f"The model picked its special end token, so the answer stops after {written}."
    return (
        f"The model ran {counted(len(trace.passes), 'time')} to write {written}. We stop it here. Left "
        "alone, it would go on until it picked a special token that means “the end”."
    )


def _quoted(candidate: Candidate) -> str:
    return f"“{bare(candidate.token.text)}”"


PICTURE = ModelPicture(
    GenerationKnobs,
    in_view=("text", "temperature", "seed"),
    run=run,
    run_knobs=("text", "temperature", "seed"),
    recording="picture-generation",
    animate=animate,
)
