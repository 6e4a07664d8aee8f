"""The part of a JSON schema that a grammar can enforce.

A grammar reads text from left to right, with no memory of values. So it cannot enforce a lookahead, a
back-reference or `uniqueItems`, though all are valid in a schema. Decoding passes over such keywords, which
only ever allows more, and the finished value is checked against the whole schema afterwards.
"""

import json
from typing import Any

from llguidance import LLMatcher

from workbench.engine.messages import JSON_LAYOUT

# Lenient passes over the keywords and formats that llguidance does not know.
LENIENT: Any = JSON_LAYOUT | {"lenient": True, "coerce_one_of": True}

# It knows these, but fails on some of their values.
_FALLIBLE = ("pattern", "multipleOf", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")
_HOLDS_SCHEMAS = (
    "items",
    "prefixItems",
    "additionalItems",
    "additionalProperties",
    "allOf",
    "anyOf",
    "oneOf",
)
_HOLDS_NAMED_SCHEMAS = ("properties", "patternProperties", "$defs", "definitions")


def compile_error(schema: dict[str, Any], *, lenient: bool = True) -> str:
    """Why no grammar can be made of it, or "" if one can."""
    options = LENIENT | {"lenient": lenient}
    return LLMatcher.validate_grammar(f"start: %json {json.dumps(schema | {'x-guidance': options})}")


def enforceable(schema: dict[str, Any]) -> dict[str, Any]:
    """The schema, less each keyword whose value would keep it from compiling."""
    if not compile_error(schema):
        return schema
    loosened: dict[str, Any] = _loosened(schema)
    return loosened


def _loosened(schema: Any) -> Any:
    if isinstance(schema, list):
        return [_loosened(one) for one in schema]
    if not isinstance(schema, dict):
        return schema
    kept = {}
    for keyword, rule in schema.items():
        if keyword in _HOLDS_SCHEMAS:
            kept[keyword] = _loosened(rule)
        elif keyword in _HOLDS_NAMED_SCHEMAS and isinstance(rule, dict):
            kept[keyword] = {name: _loosened(one) for name, one in rule.items()}
        elif keyword not in _FALLIBLE or not compile_error({keyword: rule}):
            kept[keyword] = rule
    patterns = kept.get("patternProperties")
    if isinstance(patterns, dict) and compile_error({"patternProperties": dict.fromkeys(patterns, True)}):
        del kept["patternProperties"]
        kept["additionalProperties"] = True  # or the keys that those patterns allowed would be ruled out
    return kept
