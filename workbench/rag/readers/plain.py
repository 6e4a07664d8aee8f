"""Text and Markdown. Markdown stays as it was written, except where that is not what a reader of it sees."""

import re
from collections.abc import Iterator
from itertools import pairwise

from markdown_it import MarkdownIt
from markdown_it.token import Token

from workbench.core.errors import InvalidInput
from workbench.rag.document import Block, check_length, without_inline_files
from workbench.rag.readers import Contents, notice_struck
from workbench.rag.readers.grid import Tables
from workbench.rag.readers.web import text_of

_MARKDOWN = MarkdownIt("commonmark").enable("table").disable("inline")  # only the blocks' places are wanted
_STRUCK = re.compile(
    r"""
    (?P<literal> \\. | (?<!`)(?P<ticks>`++) .{1,1000}? (?<!`)(?P=ticks)(?!`) )
    | (?: (?<!~)~~(?![\s~]) (?:(?!~~).)++ (?<!\s)~~
        | <(?P<tag>del|s|strike)(?:\s[^<>]*)?> (?:(?!</?(?P=tag)[\s>]).)*+ </(?P=tag)>
        | <span\s(?=[^<>]*line-through)[^<>]*> (?:(?!</?span).)*+ </span>
      ) (?P<space>[ ]?)
    """,
    re.VERBOSE | re.DOTALL | re.IGNORECASE,
)
_DRAWN_HTML = re.compile(r"(?i)<(?:table|ol|del|s|strike|svg|img)[\s>]|line-through")
# What is left of a picture once its bytes are gone.
_PICTURE = re.compile(r"!\[([^\[\]]*)\]\(<?data:…>?[^()]{0,200}\)|!\[\]\[[^\[\]]*\]")
_PICTURE_DEFINITION = re.compile(r"(?m)^ {0,3}\[[^\[\]\n]+\]: *<?data:….*$")


def read_text(data: bytes) -> Contents:
    return Contents([Block(decoded(data))])


def read_markdown(data: bytes) -> Contents:
    blocks = markdown_blocks(decoded(data), Tables())
    title = next((block.text for block in blocks if block.level == 1), None)
    return Contents(blocks, title)


def decoded(data: bytes) -> str:
    try:
        text = data.decode("utf-8-sig")
        if "\0" not in text:
            return text
    except UnicodeDecodeError:
        pass
    raise InvalidInput("is not UTF-8 text. Save it as UTF-8 and try again.")


def markdown_blocks(text: str, tables: Tables) -> list[Block]:
    text = without_inline_files("\n".join(text.replace("\xa0", " ").splitlines()))
    check_length(len(text))
    text = _PICTURE_DEFINITION.sub("", _PICTURE.sub(r"\1", text))
    tokens = _MARKDOWN.parse(text)
    shown = _as_shown(text.split("\n"), tokens, tables)
    if shown != text:
        tokens = _MARKDOWN.parse(shown)
    lines = shown.split("\n")
    blocks = []
    done = 0
    for opening, heading in pairwise(tokens):
        if opening.type != "heading_open" or not opening.map or opening.level:
            continue
        # Several lines above a rule are more likely to be front matter, or a paragraph, than a heading.
        if "\n" not in heading.content:
            blocks.append(Block("\n".join(lines[done : opening.map[0]])))
            blocks.append(Block(heading.content, int(opening.tag[1])))
            done = opening.map[1]
    return [*blocks, Block("\n".join(lines[done:]))]


def _as_shown(lines: list[str], tokens: list[Token], tables: Tables) -> str:
    for at, written, counted in _item_numbers(tokens):
        lines[at] = lines[at].replace(written, counted, 1)
    pieces = []
    done = 0
    for token in tokens:
        if not token.map or token.type not in ("paragraph_open", "heading_open", "tr_open", "html_block"):
            continue
        start, end = token.map
        text = "\n".join(lines[start:end])
        pieces.extend(lines[done:start])
        if token.type == "html_block" and _DRAWN_HTML.search(text):
            pieces.append(text_of(token.content, tables))
        else:
            pieces.append(_STRUCK.sub(_unless_struck, text))
        done = end
    return "\n".join([*pieces, *lines[done:]])


def _item_numbers(tokens: list[Token]) -> Iterator[tuple[int, str, str]]:
    """In a list whose items are all written "1.", each one's line, that number, and the one that shows."""
    open_lists: list[list[Token]] = []
    for token in tokens:
        if token.type == "ordered_list_open":
            open_lists.append([])
        elif token.type == "list_item_open" and token.info:
            open_lists[-1].append(token)
        elif token.type == "ordered_list_close":
            items = open_lists.pop()
            if len({item.info for item in items}) > 1:  # the writer's own numbers are the ones referred to
                continue
            for number, item in enumerate(items, start=int(items[0].info)):
                if item.map:
                    yield item.map[0], item.info, str(number)


def _unless_struck(found: re.Match[str]) -> str:
    if found["literal"]:
        return found[0]
    notice_struck()
    follows_space = found.string[found.start() - 1 : found.start()] == " "
    return "" if follows_space else found["space"]
