"""A text that several tabs may edit, in which no edit can remove words that its author never saw.

An edit names the versions that it replaces, which are those that its tab began from. Any other version is
kept beside it until the reader chooses. A tab that is alone always replaces the only version there is.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple


class Versions(NamedTuple):
    current: str = ""
    others: Sequence[str] = ()

    def besides(self, *texts: str) -> list[str]:
        """Every version with words in it, except these."""
        return [one for one in (self.current, *self.others) if one.strip() and one not in texts]

    def with_current(self, text: str, replaces: Collection[str]) -> "Versions":
        return Versions(text, self.besides(text, *replaces))

    def with_other(self, text: str, replaces: Collection[str]) -> "Versions":
        """For an edit that comes too late to count."""
        others = [other for other in self.others if other != text and other not in replaces]
        if text.strip() and text != self.current:
            others.append(text)
        return Versions(self.current, others)


def joined(first: str, second: str) -> str:
    """One after the other. The lines that both begin with were there before they parted, and come once."""
    first_lines = first.splitlines()
    second_lines = second.splitlines()
    shared = 0
    for ours, theirs in zip(first_lines, second_lines, strict=False):
        if ours != theirs:
            break
        shared += 1
    return "\n".join(first_lines + second_lines[shared:])
