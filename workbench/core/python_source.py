"""Parse Python that a model or a user wrote."""

import ast
import warnings

_FILE_NAME = "<written text>"

# The parser warns of such things as an odd escape in a string, which is no concern of ours. The filter is set
# once, since `catch_warnings` is not thread-safe, and makes Python repeat every warning that it has shown.
warnings.filterwarnings("ignore", module=_FILE_NAME)


def parse_statements(source: str) -> ast.Module:
    return ast.parse(source, _FILE_NAME)


def parse_expression(source: str) -> ast.Expression:
    return ast.parse(source, _FILE_NAME, mode="eval")
