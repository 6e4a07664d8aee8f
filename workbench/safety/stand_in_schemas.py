"""Stand-ins under a JSON schema.

A field that must be an integer, or match a phone's pattern, has no room for [PHONE_1]. Held to that schema,
a model could only make a number up. So the schema that it decodes under also admits the stand-ins, and the
real schema judges the result once the values are back.
"""

import json
from typing import Any

from workbench.core.schemas import violation, violation_in
from workbench.core.tools import with_strings
from workbench.safety.stand_ins import StandIns

_MOST_ADMITTED = 50  # the latest. Servers limit the size of a schema's lists.
_STRING_RULES = ("pattern", "minLength", "maxLength", "format")


def admitting(schema: Any, values: dict[str, str]) -> Any:
    """The schema, with the stand-ins allowed wherever a rule would keep them out."""
    if isinstance(schema, list):
        return [admitting(inner, values) for inner in schema]
    if not isinstance(schema, dict):
        return schema
    if names := _kept_out(schema, values):
        return {"anyOf": [schema, {"type": "string", "enum": names[-_MOST_ADMITTED:]}]}
    return {key: admitting(inner, values) for key, inner in schema.items()}


def restored(document: str, schema: dict[str, Any], values: dict[str, str]) -> str:
    """Some JSON with its values back, as strings unless the schema wants numbers."""
    as_strings = with_strings(document, StandIns(values).restore)
    with_numbers = document
    for name, value in values.items():
        if _is_a_number(value):
            with_numbers = with_numbers.replace(json.dumps(name), value)
    if with_numbers == document:
        return as_strings
    with_numbers = with_strings(with_numbers, StandIns(values).restore)
    wants_numbers = violation_in(as_strings, schema) and not violation_in(with_numbers, schema)
    return with_numbers if wants_numbers else as_strings


def _kept_out(schema: dict[str, Any], values: dict[str, str]) -> list[str]:
    given = schema.get("type")
    types = given if isinstance(given, list) else [given]
    if "enum" in schema or "const" in schema:
        return []
    if "integer" in types or "number" in types:
        return [name for name, value in values.items() if _is_a_number(value)]
    if "string" not in types or not any(rule in schema for rule in _STRING_RULES):
        return []
    if "format" in schema:  # An email address's stand-in is one already, and a date is nobody's.
        is_for_an_ip_address = schema["format"] in ("ipv4", "ipv6")
        return [name for name in values if is_for_an_ip_address and name.startswith("[IP_")]
    return [name for name in list(values)[-_MOST_ADMITTED:] if violation(name, schema)]


def _is_a_number(value: str) -> bool:
    return value.isascii() and value.isdigit() and not value.startswith("0")
