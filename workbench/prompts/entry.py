"""What is stored of a prompt. Versions never change. Branches and labels are pointers to them."""

import re
from typing import Literal, NamedTuple

from pydantic import BaseModel

from workbench.core.errors import InvalidInput, NotAllowed, WorkbenchError

Role = Literal["viewer", "editor", "reviewer"]
LABELS = ("dev", "staging", "prod")
NUMBER = re.compile(r"v?([0-9]{1,9})")


class Version(NamedTuple):
    number: int
    parent: int | None
    text: str
    author: str
    note: str
    at: float


class EditConflict(WorkbenchError):
    """The branch moved during an edit. The edit was saved all the same, on a branch of its own."""

    def __init__(self, message: str, saved: Version) -> None:
        super().__init__(message)
        self.saved = saved


class Entry(BaseModel):
    """Stored as JSON, so a new field needs a default."""

    name: str
    owner: str
    use_case: str = ""
    tags: list[str] = []
    latest: int = 0
    branches: dict[str, int] = {}
    labels: dict[str, int] = {}
    roles: dict[str, Role] = {}
    approvals: dict[int, str] = {}  # who approved each version

    def number_of(self, pointer: str | int) -> int:
        """From a label, a branch, or a number such as 3 or "v3"."""
        name = str(pointer).strip().lower()
        found = NUMBER.fullmatch(name)
        number = int(found[1]) if found else (self.branches | self.labels).get(name, 0)
        if not 1 <= number <= self.latest:
            known = ", ".join([*self.labels, *list(self.branches)[:10], f"versions 1 to {self.latest}"])
            raise InvalidInput(f"{self.name} has no label, branch or version {name[:60]!r}. It has {known}.")
        return number

    def may_edit(self, who: str) -> bool:
        return who == self.owner or self.roles.get(who) == "editor"

    def role_of(self, who: str, allowed: tuple[str, ...], to: str) -> str:
        """The owner may do what an editor may. Unless also made a reviewer, the owner may not approve."""
        held: set[str | None] = {self.roles.get(who)}
        if who == self.owner:
            held |= {"owner", "editor"}
        for role in allowed:
            if role in held:
                return role
        raise NotAllowed(f"{who} may not {to} {self.name}: that takes the role of {' or '.join(allowed)}.")
