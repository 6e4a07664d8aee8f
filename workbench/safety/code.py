"""Tag what generated code could do, by reading it. To run it, see the sandbox.

Python is parsed, so that `from os import system as go` makes `go(...)` a shell call, and a name in a
comment or a string is not. An answer is often cut short or mixed with prose, so what does not parse
whole is read line by line. Shell and JavaScript get patterns.
"""

import ast
import re
import textwrap
import warnings
from collections.abc import Iterator

# By the name called, once aliases are undone.
_CALLS = {
    "eval": r"eval|exec|compile|__import__|importlib\.import_module|runpy\.\w+|(pickle|marshal|dill)\.loads?",
    "shell": r"(os|posix)\.(system|popen)|(subprocess|commands)\.get(status)?output|pty\.spawn|"
    r"asyncio\.create_subprocess_shell|get_ipython",
    "subprocess": r"(subprocess|pexpect)\.\w+|os\.(exec|spawn|posix_spawn|fork|startfile)\w*|"
    r"asyncio\.create_subprocess_\w+",
    "network": r"(socket|requests|httpx2?|aiohttp|urllib3|urllib2|urllib\.request|http\.(client|server)|"
    r"ftplib|smtplib|telnetlib|paramiko|websockets?|xmlrpc|socketserver)\.[\w.]+|"
    r"asyncio\.(open_connection|start_server)",
}
_COMMAND = r"(?:^[ \t]*(?:[$!] ?)?|[|;&`] ?)(?:sudo )?"
_PATTERNS = {
    "eval": r"\bnew Function\(|\bInvoke-Expression\b|" + _COMMAND + r"eval [\"$]",
    "shell": _COMMAND
    + r"(?:rm -\w*[rf]|chmod [-+\d]|mkfs|dd if=|(?:ba|z)?sh -c )|\| ?(?:sudo )?(?:ba|z)?sh\b|"
    r"^[ \t]*(?:\$ )?sudo \w|\b(?:execSync|shell_exec)\(",
    "subprocess": r"child_process|Runtime\.getRuntime\(\)\.exec|\bProcessBuilder\(|exec\.Command\(",
    "network": _COMMAND
    + r"(?:curl|wget|nc|scp|ssh) +(?:-|\S*[.:@]\w)|\bfetch\(|XMLHttpRequest|\baxios\.\w+\(",
}
_FENCE = re.compile(r"^[ \t]*(?:```|~~~)+[ \t]*([\w+-]*).*\n?", re.MULTILINE)
_SHELLS = {"sh", "bash", "zsh", "shell", "console", "powershell", "cmd", "bat"}
_MOST_LINE_CHARACTERS = 2_000
_IMPORTERS = {"__import__", "importlib.import_module"}
# The names that matter, of those that `import *` brings.
_STARRED = {
    "os": "system popen fork execv execl execvp",
    "subprocess": "run call Popen check_call check_output getoutput",
    "requests": "get post put delete request Session",
    "socket": "socket create_connection",
    "urllib.request": "urlopen urlretrieve",
}


def tag_code(answer: str) -> list[str]:
    tags: set[str] = set()
    names = _Names()
    parts = _FENCE.split(answer)  # prose, language, code, nothing, prose, ...
    for at in range(0, len(parts), 2):
        text = parts[at]
        language = parts[at - 1].lower() if at % 4 else None
        if language in _SHELLS and text.strip():
            tags.add("shell")
        whole = _parse(textwrap.dedent(text))
        for tree in [whole] if whole else _lines(text, fenced=language is not None):
            tags.update(names.uses_in(tree))
        if not whole or language not in ("python", "py"):
            tags.update(tag for tag, pattern in _PATTERNS.items() if re.search(pattern, text, re.MULTILINE))
    return sorted(tags)


class _Names:
    """What each name stands for, as imports and assignments are met."""

    def __init__(self) -> None:
        self._aliases: dict[str, str] = {}

    def uses_in(self, tree: ast.AST) -> Iterator[str]:
        nodes = sorted(ast.walk(tree), key=lambda node: getattr(node, "lineno", 0))
        for node in nodes:
            self._learn(node)
        for call in (node for node in nodes if isinstance(node, ast.Call)):
            # A function that is handed to another, as in map(eval, texts), is as good as called.
            handed = [
                a
                for a in (*call.args, *(k.value for k in call.keywords))
                if isinstance(a, ast.Name | ast.Attribute)
            ]
            for name in filter(None, map(self._resolve, (call.func, *handed))):
                yield from (tag for tag, pattern in _CALLS.items() if re.fullmatch(pattern, name))
            if any(k.arg == "shell" and getattr(k.value, "value", True) for k in call.keywords):
                yield "shell"

    def _learn(self, node: ast.AST) -> None:
        if isinstance(node, ast.Import):
            self._aliases |= {alias.asname: alias.name for alias in node.names if alias.asname}
        elif isinstance(node, ast.ImportFrom) and node.module:
            self._aliases |= {
                alias.asname or alias.name: f"{node.module}.{alias.name}" for alias in node.names
            }
            if node.names[0].name == "*":
                self._aliases |= {
                    name: f"{node.module}.{name}" for name in _STARRED.get(node.module, "").split()
                }
        elif isinstance(node, ast.Assign) and (name := self._resolve(node.value)):
            self._aliases |= {target.id: name for target in node.targets if isinstance(target, ast.Name)}

    def _resolve(self, node: ast.AST) -> str:
        match node:
            case ast.Name(id=name):
                name = self._aliases.get(name, name)
            case (
                ast.Attribute(value=owner, attr=attribute)
                | ast.Subscript(value=owner, slice=ast.Constant(value=str(attribute)))
            ):
                name = f"{self._resolve(owner)}.{attribute}"
            case ast.Call(func=ast.Name(id="getattr"), args=[owner, ast.Constant(value=str(attribute)), *_]):
                name = f"{self._resolve(owner)}.{attribute}"
            case ast.Call(func=called, args=[ast.Constant(value=str(name)), *_]) if (
                self._resolve(called) in _IMPORTERS
            ):
                pass
            case _:
                name = ""
        return re.sub(r"^(?:builtins|__builtins__)\.", "", name)


def _lines(text: str, *, fenced: bool) -> Iterator[ast.AST]:
    for line in text.splitlines():
        line = re.sub(r"^\s*(?:>>>|\.\.\.)?\s*(?:(?:el)?if |while |with |return )?", "", line)[
            :_MOST_LINE_CHARACTERS
        ]
        if tree := _parse(line.rstrip().removesuffix(":")):
            yield tree
        else:
            # In prose, only `code in backticks` counts, or a call that begins the line and was cut short.
            spans = (
                [line]
                if fenced
                else [*re.findall(r"`([^`]+)`", line), *re.findall(r"^(?:\w+ = )?[\w.]+\(", line)]
            )
            calls = [
                f"{name}()" for span in spans for name in re.findall(r"(?<![\w.])([A-Za-z_][\w.]*)\(", span)
            ]
            yield from filter(None, map(_parse, [*spans, *calls]))


def _parse(source: str) -> ast.AST | None:
    try:
        with warnings.catch_warnings(action="ignore"):  # about odd escapes in the model's strings
            tree = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    return tree if _depth(tree) < 200 else None


def _depth(tree: ast.AST) -> int:
    level = [tree]
    depth = 0
    while level := [child for node in level for child in ast.iter_child_nodes(node)]:
        depth += 1
    return depth
