"""A Realtime conversation. It lives in memory, for as long as its socket."""

import uuid
from dataclasses import dataclass, field
from typing import Any

from workbench.api.parameters import text_of, unsupported
from workbench.api.plan import Json
from workbench.core.conversation import MAX_MESSAGES, check_name, check_text
from workbench.core.errors import InvalidInput, NotFound


def new_id(kind: str) -> str:
    return f"{kind}_{uuid.uuid4().hex}"


@dataclass(eq=False)
class Item:
    role: str
    text: str = ""
    aloud: bool = False
    status: str = "completed"
    id: str = field(default_factory=lambda: new_id("item"))
    sentences: list[tuple[str, float]] = field(default_factory=list)  # each as spoken, and its length in ms

    @classmethod
    def read(cls, given: Any) -> "Item":
        if not isinstance(given, dict) or given.get("type") != "message":
            raise unsupported("item.type", "An item that is not a message")
        if given.get("role") not in ("user", "assistant", "system"):
            raise InvalidInput("item.role must be user, assistant or system.")
        text = check_text(text_of(given.get("content"), "item.content"), "item.content")
        return cls(given["role"], text, id=check_name(given.get("id") or new_id("item"), "item.id"))

    def shown(self) -> Json:
        direction = "output" if self.role == "assistant" else "input"
        if self.aloud:
            content = [{"type": f"{direction}_audio", "transcript": self.text}]
        else:
            content = [{"type": f"{direction}_text", "text": self.text}]
        known = {"id": self.id, "object": "realtime.item", "type": "message"}
        return known | {"role": self.role, "status": self.status, "content": content}

    def truncate(self, heard_ms: Any) -> None:
        """Keep what the user heard. Otherwise the model would go on as if it had said the rest."""
        whole_ms = sum(length for _, length in self.sentences)
        if not self.sentences or not isinstance(heard_ms, int) or not 0 <= heard_ms <= whole_ms + 1:
            raise InvalidInput(
                f"audio_end_ms must be within this item's {whole_ms:.0f} ms of the assistant's audio."
            )
        kept = []
        left = float(heard_ms)
        for text, length in self.sentences:
            if left > 0:
                words = text.split()
                heard = words[: round(len(words) * min(1, left / length))]  # assuming an even pace
                kept.append((" ".join(heard), min(left, length)))
            left -= length
        self.sentences = kept
        self.text = " ".join(text for text, _ in kept).strip()


class Conversation:
    def __init__(self) -> None:
        self._items: list[Item] = []

    @classmethod
    def of(cls, given: Any) -> "Conversation":
        """For a response that brings its own input."""
        conversation = cls()
        for item in given if isinstance(given, list) else [None]:
            conversation.add(Item.read(item))
        return conversation

    def add(self, item: Item, after: Any = None) -> str | None:
        """Returns the id of the item before it."""
        if any(other.id == item.id for other in self._items) or len(self._items) >= MAX_MESSAGES:
            raise InvalidInput(f"That id is taken, or the conversation has its {MAX_MESSAGES:,} items.")
        if after == "root":
            at = 0
        elif after:
            at = self._items.index(self.find(after)) + 1
        else:
            at = len(self._items)
        self._items.insert(at, item)
        return self._items[at - 1].id if at else None

    def find(self, id: Any) -> Item:
        found = next((item for item in self._items if item.id == id), None)
        if found is None:
            raise NotFound(f"There is no item {str(id)[:100]!r}.")
        return found

    def remove(self, id: Any) -> None:
        self._items.remove(self.find(id))

    def messages(self, before: Item) -> list[dict[str, str]]:
        earlier = self._items[: self._items.index(before)]
        messages = [{"role": item.role, "content": item.text} for item in earlier if item.text]
        if not messages or messages[-1]["role"] != "user":  # the assistant may be asked to speak first
            messages.append({"role": "user", "content": "Please go on." if messages else "Hello."})
        return messages
