"""A keyword that no grammar can enforce fails no request, and the rest of its schema still holds."""

import json

import pytest
from support import BARE
from test_tools import function

from workbench import Workbench
from workbench.engine.schemas import compile_error, enforceable

ODD = [
    {"type": "string", "pattern": r"^(?!\.)[a-z.]+$"},
    {"type": "string", "pattern": r"(?<=a)b"},
    {"type": "string", "pattern": r"^(\w)\1$"},
    {"type": "string", "pattern": r"\bcat\b"},
    {"type": "number", "maximum": 1.7976931348623157e308},
    {"type": "number", "multipleOf": 1e-12},
    {"type": "object", "patternProperties": {"^(?!_)": {}}, "additionalProperties": False},
    {"type": "array", "items": {"anyOf": [{"type": "string", "pattern": "(?=a)"}]}},
]


def holding(rule):
    """Its other property is named as a keyword is, and has a pattern that can be enforced."""
    properties = {"pattern": {"type": "string", "pattern": "^[AB]$"}, "odd": rule}
    return {
        "type": "object",
        "properties": properties,
        "required": ["pattern"],
        "additionalProperties": False,
    }


@pytest.mark.parametrize("rule", ODD)
def test_only_the_keyword_that_cannot_be_compiled_is_left_out(rule):
    schema = holding(rule)
    loosened = enforceable(schema)
    assert compile_error(schema) and not compile_error(loosened)
    assert loosened["properties"]["pattern"] == schema["properties"]["pattern"]
    assert loosened["properties"]["odd"]["type"] == rule["type"]


@pytest.fixture(scope="module")
def babbler(tiny_folder, tmp_path_factory):
    with Workbench(home=tmp_path_factory.mktemp("odd"), small_model=str(tiny_folder)) as bench:
        yield bench


def test_odd_tools_fail_neither_their_own_calls_nor_anothers(babbler):
    tools = [
        function("strict", holding(ODD[0]), strict=True),
        function("unique", holding({"type": "array", "uniqueItems": True})),
        function("malformed", holding({"type": "str"})),
        function("dangling", holding({"$ref": "#/$defs/gone"})),
    ]
    knobs = BARE.replace(model="small", tools=tools, max_tokens=64)
    assert babbler.ask("Hi.", knobs).outcome == "generated"
    short = holding({"type": "string", "maxLength": 2, "pattern": "^(?!x)"})
    (call,) = babbler.ask("Go.", knobs.replace(tools=[function("f", short)], tool_choice="f")).tool_calls
    assert json.loads(call.arguments)["pattern"] in ("A", "B")


@pytest.mark.parametrize("tools", [[], [function("ping")]])
def test_a_response_format_is_decoded_without_its_lookahead_and_then_held_to_it(babbler, tools):
    def ask(word):
        schema = {"enum": [word], "pattern": "^(?!no)", "format": "word"}
        knobs = BARE.replace(model="small", json_schema=json.dumps(schema), tools=tools, call_penalty=30)
        return babbler.ask("Who wrote Emma?", knobs.replace(max_tokens=24))

    assert ask("yes").text == '"yes"'
    assert ask("no").outcome == "blocked"
