"""A prompt, its answer and the source. All are shown as plain text: never as Markdown, LaTeX or HTML."""

from collections.abc import Iterator, Mapping, Sequence

from workbench.charts.markup import Html, callout, chip, picture, tag
from workbench.core.conversation import Claim, Passage
from workbench.core.pictures import Picture
from workbench.core.trace import ENDS_REQUEST, Reply, Trace

_LONGEST_SHOWN = 5_000
_ALL_ARE_SMALL = "Even the model that is called large here is far smaller than those in production."


def exchange(
    prompt: str | None,
    result: Reply | Trace,
    *,
    links: bool = True,
    photos: Sequence[Picture] = (),
) -> Html:
    """`links` lead to the app's other pages, so a notebook goes without. `photos` came with the prompt."""
    asked = _asked(prompt, photos)
    # A warning below the answer comes too late: the reader has believed it by then.
    note = tag("div", result.note, class_="wb-callout caution wb-note") if result.note else None
    if isinstance(result, Trace):
        return tag("div", asked, note, _answer(result.text + "▌"), class_="wb-exchange")

    is_supportive = any(ended.decision.facts.offers_support for ended in result.trace.stages.values())
    said: list[Html | None] = []
    if result.trace.text:
        said += [_whose_words(result), _answer(*_with_support(result))]
    said += [tag("div", f"{call.name}({call.arguments})", class_="wb-quote") for call in result.tool_calls]
    said += [picture(image.url, "A generated picture") for image in result.images]
    if result.outcome in ENDS_REQUEST and not is_supportive:
        said.append(callout(f"{result.outcome.capitalize()}.", result.reason, "alarm"))
    if result.trace.text and not is_supportive:
        said.append(_facts(result))
    if not result.citations:
        return tag("div", asked, note, *said, class_="wb-exchange")

    sources = [
        _source(number, passage, result.support, links)
        for number, passage in enumerate(result.citations, start=1)
    ]
    side_by_side = tag("div", tag("div", *said), tag("div", *sources), class_="wb-beside")
    return tag("div", asked, note, side_by_side, class_="wb-exchange")


def said_earlier(messages: Sequence[Mapping[str, str]]) -> Html:
    """A history for which there are no replies to show."""
    classes = {"user": "wb-prompt wb-text", "assistant": "wb-answer wb-text"}
    said = [tag("div", message["content"], class_=classes[message["role"]]) for message in messages]
    return tag("div", *said, class_="wb-exchange") if said else Html()


def _asked(prompt: str | None, photos: Sequence[Picture]) -> Html | None:
    if not prompt:
        return None
    if len(prompt) > _LONGEST_SHOWN:
        prompt = prompt[:_LONGEST_SHOWN] + "…"
    bubble = tag("div", prompt, class_="wb-prompt wb-text")
    if not photos:
        return bubble
    pictures = [picture(photo.url, "A photo that came with the prompt") for photo in photos]
    return Html(tag("div", *pictures, style="align-self: flex-end") + bubble)


def _answer(*parts: str) -> Html:
    return tag("div", *parts, class_="wb-answer wb-text")


def _whose_words(reply: Reply) -> Html | None:
    if reply.wording == "quoted":
        return tag("div", chip("Quoted from the source"))
    if reply.wording == "small model":
        return tag("div", chip("A small model's own words, often wrong", "caution"), title=_ALL_ARE_SMALL)
    return None


def _facts(reply: Reply) -> Html:
    has_doubts = any(_is_doubtful(claim, reply) for claim in reply.support)
    facts = [
        reply.outcome.replace("_", " ").capitalize(),
        f"{reply.model} model" if reply.model else "",
        "cut at the longest answer allowed" if reply.finish_reason == "length" else "",
        reply.reason if reply.outcome == "degraded" else "",
        f"flagged for {', '.join(reply.flags)}" if reply.flags else "",
        "no passage supports the underlined as an answer" if has_doubts else "",
    ]
    return tag("div", " · ".join(filter(None, facts)), class_="wb-quiet")


def _is_doubtful(claim: Claim, reply: Reply) -> bool:
    """A quotation is never made up. If it may not answer the question, the note has said so."""
    return not claim.supported and reply.wording != "quoted"


def _with_support(reply: Reply) -> Iterator[str]:
    """A run of supported sentences gets its passage's number, and each doubtful one a wavy line."""
    rest = reply.trace.text
    numbers = [claim.citation if claim.supported else None for claim in reply.support]
    for claim, number, following in zip(reply.support, numbers, [*numbers[1:], None], strict=False):
        before, sentence, rest = rest.partition(claim.sentence)
        yield before
        yield tag("span", sentence, class_="wb-unsupported" if _is_doubtful(claim, reply) else None)
        yield tag("sup", f"[{number}]") if number and number != following else ""
    yield rest


def _source(number: int, passage: Passage, support: Sequence[Claim], links: bool) -> Html:
    """The best passage is unfolded, and so is any other that the answer draws on."""
    quotes = [claim.quote for claim in support if claim.citation == number]
    text = tag("div", *_highlighted(passage.text, quotes), class_="wb-quote")
    link = None
    if links and passage.article:
        address = f"./handbook?article={passage.article}"
        link = tag("a", f"Read the article: {passage.title}", href=address)
    summary = tag("summary", f"[{number}] {passage.label}")
    return tag("details", summary, text, link, open=number == 1 or bool(quotes), class_="wb-source")


def _highlighted(text: str, quotes: Sequence[str]) -> Iterator[str]:
    for quote in sorted(set(quotes), key=text.find):
        if quote and quote in text:
            before, _, text = text.partition(quote)
            yield before
            yield tag("mark", quote)
    yield text
