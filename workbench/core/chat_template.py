"""A model's chat template and tokenizer, read without importing torch."""

import contextlib
import itertools
import json
import re
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jinja2 import TemplateError, TemplateSyntaxError
from tokenizers import Tokenizer

from workbench.core.conversation import Message, Role, images_in
from workbench.core.errors import InvalidInput, ModelUnavailable
from workbench.core.pictures import Picture
from workbench.core.tools import CALL_MARKER, Tool, with_strings, written

# In a notebook, importing transformers asks for widgets to draw bars that we never show.
warnings.filterwarnings("ignore", "IProgress not found")

# Such as <|user|>, [INST], <<SYS>>, ### Instruction: and USER:.
_MARKER = re.compile(r"<+[^<>\s]+>+|\[/?\w+\]|#+ ?\w[\w ]*:?|(?<![\w-])(?i:system|user|human|assistant|bot):")
_HOW_TO_CALL = f'To call a tool, write {CALL_MARKER}[{{"name": ..., "arguments": {{...}}}}]. The tools are:'
_IMAGE = "<image>"
_EDGE = "<fake_token_around_image>"
_BLANK = "\x1f?\x1f"


def load_tokenizer(folder: Path) -> Tokenizer:
    tokenizer: Tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return tokenizer


class ChatTemplate:
    def __init__(self, folder: Path) -> None:
        self._tokenizer = load_tokenizer(folder)
        config = _json_in(folder / "special_tokens_map.json") | _json_in(folder / "tokenizer_config.json")
        source = config.get("chat_template") or _json_in(folder / "chat_template.json").get("chat_template")
        file = folder / "chat_template.jinja"
        if file.exists():
            source = file.read_text("utf-8")
        elif isinstance(source, list):  # with others beside the default, for tools or retrieval
            source = next((one["template"] for one in source if one["name"] == "default"), None)
        self._source: str | None = source
        self._tokens: dict[str, Any] = {
            name: token["content"] if isinstance(token, dict) else token
            for name, token in config.items()
            if name.endswith("_token") and isinstance(token, str | dict)
        }
        self._tile_tokens = _json_in(folder / "processor_config.json").get("image_seq_len")
        self._control = re.compile(
            "|".join(map(re.escape, sorted(self._markers(), key=len, reverse=True))) or "(?!)"
        )

    def render(
        self, messages: Sequence[Message], tools: Sequence[Tool] = (), *, marked_up: bool = True
    ) -> str:
        """A template that knows nothing of tools gets them, and their results, as ordinary text."""
        knows_tools = marked_up and "tools" in (self._source or "")
        listed = json.dumps([tool._replace(strict=False).to_dict() for tool in tools], ensure_ascii=False)
        listed = with_strings(listed, self._defuse)
        turns = []
        for message in messages:
            text = self._defuse(message.content) + with_strings(written(message.tool_calls), self._defuse)
            is_plain = message.role != "tool" or knows_tools
            turns.append(
                Message(message.role, text, images=message.images)
                if is_plain
                else Message("user", f"The tool returned: {text}")
            )
        if tools and not knows_tools:
            opening = turns.pop(0).content if turns[0].role == "system" else ""
            turns.insert(0, Message("system", f"{opening}\n\n{_HOW_TO_CALL} {listed}".lstrip()))
        if not marked_up:
            rendered = "\n\n".join(_IMAGE * len(turn.images) + turn.content for turn in turns)
        else:
            rendered = self._render(turns, json.loads(listed) if tools and knows_tools else None)
        images = iter(images_in(turns))
        return (
            re.sub(_IMAGE, lambda _: self._tiles(next(images)), rendered) if self._tile_tokens else rendered
        )

    def encode(self, text: str) -> list[int]:
        # The batch call lets go of the interpreter lock while it works.
        tokens: list[int] = self._tokenizer.encode_batch_fast([text], add_special_tokens=False)[0].ids
        return tokens

    def encode_as_text(self, text: str) -> list[int]:
        """With no special token, whatever the text spells."""
        return self.encode(self._defuse(text))

    def _render(self, messages: Sequence[Message], tools: Any = None) -> str:
        """In transformers' own sandbox, with its own extensions. This part of it does not import torch."""
        from transformers.utils.chat_template_utils import render_jinja_template

        if self._source is None:
            raise ModelUnavailable(
                "This model has no chat template. Use an instruct model, or chat_template=False."
            )
        try:
            rendered: Any = render_jinja_template(
                [[self._as_dict(message) for message in messages]],
                tools=tools,
                chat_template=self._source,
                add_generation_prompt=True,
                **self._tokens,
            )
        except TemplateSyntaxError as error:
            raise ModelUnavailable(f"This model's chat template cannot be read: {error}") from None
        except TemplateError as error:
            raise InvalidInput(f"The model's chat template refused the conversation: {error}") from None
        return str(rendered[0][0])

    def _as_dict(self, message: Message) -> dict[str, Any]:
        if not self._tile_tokens:
            return message.to_dict()
        parts = [{"type": "image"}] * len(message.images) + [{"type": "text", "text": message.content}]
        return {"role": message.role, "content": parts}

    def _tiles(self, image: Picture) -> str:
        """A place for each of the image's embeddings, laid out as SmolVLM was trained to expect."""
        (rows, columns) = image.grid
        places = _IMAGE * (self._tile_tokens or 0)
        lines = (
            "".join(f"{_EDGE}<row_{row + 1}_col_{column + 1}>{places}" for column in range(columns)) + "\n"
            for row in range(rows)
        )
        whole = f"{_EDGE}<global-img>{places}{_EDGE}"
        return f"{''.join(lines)}\n{whole}" if rows else whole

    def _markers(self) -> set[str]:
        """The special tokens, and whatever else the template puts between turns."""
        added = self._tokenizer.get_added_tokens_decoder().values()
        between = ""
        turns: tuple[Role, ...] = ("user", "assistant", "user")
        for roles in (turns, ("system", *turns)):
            with contextlib.suppress(InvalidInput, ModelUnavailable):  # some refuse a system prompt
                between += self._render([Message(role, _BLANK) for role in roles])
        used = (
            one.content for one in added if one.special or (one.content.strip() and one.content in between)
        )
        return {
            marker.strip() for marker in itertools.chain(used, _MARKER.findall(between)) if len(marker) > 1
        }

    def _defuse(self, text: str) -> str:
        """A typed role marker could forge a system turn. A zero-width space makes it plain text."""
        return self._control.sub(lambda found: f"{found[0][0]}\u200b{found[0][1:]}", text)


def _json_in(path: Path) -> dict[str, Any]:
    return dict(json.loads(path.read_bytes())) if path.exists() else {}
