"""Where an MCP server is, and what it is given."""

import re
from typing import Any, Literal, Self
from urllib.parse import parse_qsl, urlsplit

from pydantic import BaseModel, ConfigDict, Field, model_validator

_SHORTEST_SECRET = 8  # shorter values, such as "true" or "Bearer", also occur in ordinary words


class McpServer(BaseModel):
    """An address with its headers, or a command with its environment variables.

    The fields are named as in other MCP clients' files. Any may hold a key, so none is in the repr.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    type: Literal["stdio", "http", "streamable-http"] | None = None  # the other fields tell which it is
    url: str = Field(default="", repr=False)
    headers: dict[str, str] = Field(default_factory=dict, repr=False)
    command: str | list[str] = Field(default="", repr=False)
    args: list[str] = Field(default_factory=list, repr=False)
    env: dict[str, str] = Field(default_factory=dict, repr=False)

    @model_validator(mode="before")
    @classmethod
    def _read_short_forms(cls, given: Any) -> Any:
        if isinstance(given, str):
            return {"url": given}
        if isinstance(given, list | tuple):
            return {"command": given}
        return given

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.url) == bool(self.command):
            raise ValueError("give either a url or a command")
        if self.url and not self.url.lower().startswith(("http://", "https://")):
            raise ValueError("an address begins with http:// or https://, and a command is a list of words")
        if self.url and (self.env or self.args):
            raise ValueError("env and args are for a command, and an address takes headers")
        if self.command and self.headers:
            raise ValueError("headers are for an address, and a command takes env")
        for name, value in self.headers.items():
            if not re.fullmatch(r"[!-~]([ -~]*[!-~])?", value):
                raise ValueError(f"the header {name} must be one line of ASCII, with no space at either end")
        return self

    @property
    def command_line(self) -> list[str]:
        command = [self.command] if isinstance(self.command, str) else self.command
        return [*command, *self.args]

    def without_secrets(self, message: str) -> str:
        """An error can quote the address, and a server can quote the key that it refused."""
        address = urlsplit(self.url)
        values = [*self.headers.values(), *self.env.values()]
        values += [value for _, value in parse_qsl(address.query)]
        values += [address.query, address.password or ""]
        words = [word for value in values for word in value.split()]
        for secret in sorted({self.url, *values, *words}, key=len, reverse=True):
            if len(secret) >= _SHORTEST_SECRET:
                message = message.replace(secret, "[hidden]")
        return message
