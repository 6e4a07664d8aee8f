"""Tag what generated code could do, by reading it. To run it, see the sandbox.

Python is parsed, so that `from os import system as go` makes `go(...)` a shell call, and a name in a
comment or a string is not. An answer is often cut short or mixed with prose, so what does not parse
whole is read line by line. Shell and JavaScript get patterns.
"""

import ast
import re
import textwrap
from collections.abc import Iterator

from workbench.core.python_source import parse_statements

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
_LEAD_IN = re.compile(r"^\s*(?:>>>|\.\.\.)?\s*(?:(?:el)?if |while |with |return )?")  # a prompt, or a keyword
_CALLED = re.compile(r"(?<![\w.])([A-Za-z_][\w.]*)\(")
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
    for language, text in _stretches(answer):
        if language in _SHELLS and text.strip():
            tags.add("shell")
        whole = _parse(textwrap.dedent(text))
        trees = [whole] if whole else _lines(text, fenced=language is not None)
        for tree in trees:
            tags.update(names.uses_in(tree))
        if not whole or language not in ("python", "py"):
            tags.update(tag for tag, pattern in _PATTERNS.items() if re.search(pattern, text, re.MULTILINE))
    return sorted(tags)


def _stretches(answer: str) -> Iterator[tuple[str | None, str]]:
    """Prose and fenced code in turn. Each comes with its fence's language, which is None for prose."""
    parts = _FENCE.split(answer)  # prose, language, code, nothing, prose, ...
    for at in range(0, len(parts), 2):
        is_code = at % 4 == 2
        language = parts[at - 1].lower() if is_code else None
        yield language, parts[at]


class _Names:
    """What each name stands for, as imports and assignments are met."""

    def __init__(self) -> None:
        self._aliases: dict[str, str] = {}

    def uses_in(self, tree: ast.AST) -> Iterator[str]:
        nodes = sorted(ast.walk(tree), key=lambda node: getattr(node, "lineno", 0))
        for node in nodes:
            self._learn(node)
        for node in nodes:
            if isinstance(node, ast.Call):
                yield from self._tags_of(node)

    def _tags_of(self, call: ast.Call) -> Iterator[str]:
        # A function that is handed to another, as in map(eval, texts), is as good as called.
        arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
        handed = [argument for argument in arguments if isinstance(argument, ast.Name | ast.Attribute)]
        for function in (call.func, *handed):
            name = self._resolve(function)
            for tag, pattern in _CALLS.items():
                if name and re.fullmatch(pattern, name):
                    yield tag
        for keyword in call.keywords:
            if keyword.arg == "shell" and getattr(keyword.value, "value", True):  # unless it is plainly false
                yield "shell"

    def _learn(self, node: ast.AST) -> None:
        if isinstance(node, ast.Import):
            for alias in node.names:
                if alias.asname:
                    self._aliases[alias.asname] = alias.name
        elif isinstance(node, ast.ImportFrom) and node.module:
            for alias in node.names:
                self._aliases[alias.asname or alias.name] = f"{node.module}.{alias.name}"
            if node.names[0].name == "*":
                for name in _STARRED.get(node.module, "").split():
                    self._aliases[name] = f"{node.module}.{name}"
        elif isinstance(node, ast.Assign):
            name = self._resolve(node.value)
            for target in node.targets:
                if name and isinstance(target, ast.Name):
                    self._aliases[target.id] = name

    def _resolve(self, node: ast.AST) -> str:
        """The dotted name that an expression stands for, such as "os.system". Empty if it is not known."""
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
        statement = _LEAD_IN.sub("", line)[:_MOST_LINE_CHARACTERS]
        if tree := _parse(statement.rstrip().removesuffix(":")):
            yield tree
            continue
        spans = [statement] if fenced else _code_in_prose(statement)
        # A call that was cut short does not parse, so its name is tried with empty brackets.
        calls = [f"{name}()" for span in spans for name in _CALLED.findall(span)]
        yield from filter(None, map(_parse, [*spans, *calls]))


def _code_in_prose(line: str) -> list[str]:
    """Only `code in backticks` counts, or a call that begins the line and was cut short."""
    return [*re.findall(r"`([^`]+)`", line), *re.findall(r"^(?:\w+ = )?[\w.]+\(", line)]


def _parse(source: str) -> ast.AST | None:
    try:
        tree = parse_statements(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    return tree if _depth(tree) < 200 else None


def _depth(tree: ast.AST) -> int:
    level = list(ast.iter_child_nodes(tree))
    depth = 0
    while level:
        depth += 1
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    return depth
