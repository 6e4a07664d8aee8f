"""Tools that an agent can really run: any function of yours, and the three that come ready.

A model never sees a tool's code. It is shown a name, a description and a JSON Schema of the parameters, as
text in its prompt, and it writes back a name and JSON arguments. So a tool has two halves: that definition,
which is paid for at every step, and a function that our side runs. The other fields of `AgentTool` are what
the loop must know to call it safely, and the model is told none of them.
"""

import functools
import inspect
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any

from pydantic import TypeAdapter, validate_call

from workbench.agents.arithmetic import calculate
from workbench.core.conversation import Passage
from workbench.core.errors import InvalidInput, WorkbenchError
from workbench.core.tools import Tool
from workbench.safety.sandbox import run_code

KEY = "idempotency_key"  # a function with this parameter gets the key, and the model never sees it


class ToolUnavailable(WorkbenchError):
    """Raise it for a fault that may pass, before anything is done. Other errors go straight to the model."""


@dataclass(frozen=True)
class AgentTool:
    definition: Tool
    run: Callable[[dict[str, Any], str], object]  # given the arguments and an idempotency key
    acts: bool | None = None  # whether it changes the world. None: nobody has said, so it may.
    untrusted: bool = True  # strangers may have written its results
    takes_key: bool = False  # it can tell a retry from a new action
    needs_approval: bool = False  # with nobody to ask, it is not run
    checks_arguments: bool = False  # by itself. Otherwise they are held against its schema first.

    @property
    def read_only(self) -> bool:
        return self.acts is False


def tool(function: Callable[..., object], *, acts: bool | None = None, untrusted: bool = True) -> AgentTool:
    """Its name, docstring and annotations are all that the model knows of it. `acts=False` is read-only."""
    plain = _as_function(function)
    schema = TypeAdapter(plain).json_schema()
    if "properties" not in schema:
        raise InvalidInput(f"A model passes arguments by name, which {plain.__name__} does not allow.")
    checked = validate_call(plain)

    # Leave in the schema only what the model has to fill in.
    takes_key = schema["properties"].pop(KEY, None) is not None
    schema["required"] = [name for name in schema.get("required", ()) if name != KEY]
    for parameter in schema["properties"].values():
        parameter.pop("title", None)  # it only repeats the name, and every token is paid for at every step
    schema.pop("additionalProperties", None)

    def run(arguments: dict[str, Any], key: str) -> object:
        if takes_key:
            arguments = arguments | {KEY: key}
        return checked(**arguments)

    definition = Tool(plain.__name__, inspect.getdoc(plain) or "", schema)
    return AgentTool(definition, run, acts, untrusted, takes_key=takes_key, checks_arguments=True)


def _as_function(given: Any) -> Any:
    """A partial or a callable object, as a function with a name, a docstring and a signature."""
    if not callable(given):
        raise InvalidInput(f"A tool must be a function, not {type(given).__name__}.")
    if isinstance(given, FunctionType | MethodType | BuiltinFunctionType | type):
        return given
    if isinstance(given, functools.partial):
        inner = _as_function(given.func)
        target = functools.partial(inner, *given.args, **given.keywords)
        name = inner.__name__
    else:
        # A decorator's object, such as functools.cache's, has the signature of what it wraps.
        inner = given if hasattr(given, "__wrapped__") else given.__call__
        target = functools.partial(inner)
        name = type(given).__name__

    @functools.wraps(inner)
    def call(**arguments: Any) -> object:
        return target(**(arguments | target.keywords))

    # What a partial has bound, such as an account or a key, is not the model's to read or to change.
    signature = inspect.signature(target)
    free = [one for one in signature.parameters.values() if one.name not in target.keywords]
    function: Any = call
    function.__signature__ = signature.replace(parameters=free)
    function.__name__ = getattr(given, "__name__", name)
    if not isinstance(given, functools.partial):
        function.__doc__ = inner.__doc__ or given.__doc__
    return function


def document_search(search: Callable[[str], Sequence[Passage]]) -> AgentTool:
    """Takes `bench.search`, or any function from a query to passages."""

    def search_documents(query: str) -> str:
        """Search the documents for facts."""
        return "\n\n".join(passage.text for passage in search(query)) or "Nothing was found."

    return tool(search_documents, acts=False)


def calculator(expression: str) -> str:
    """Calculate an arithmetic expression, such as (2 + 3) * 4."""
    return calculate(expression)


def run_python(code: str) -> str:
    """Run Python code, and return what it prints."""
    fenced = re.search(r"```\w*\n(.*?)```", code, re.DOTALL)
    ran = run_code(fenced[1] if fenced else code)
    if ran.error:
        raise WorkbenchError(ran.error)
    return ran.output.strip() or "It printed nothing."


CALCULATOR = tool(calculator, acts=False, untrusted=False)
PYTHON = tool(run_python, acts=False, untrusted=False)  # nothing outside the sandbox can be changed
