"""An MCP server with no SDK, so that a test knows its answers exactly. It logs each call to SHOP_LOG."""

import json
import os
import sys
from pathlib import Path


def text(words):
    return {"type": "text", "text": words}


PAYMENT = {
    "type": "object",
    "properties": {"to": {"type": "string", "pattern": "^(?!root$)[a-z]+$"}},
    "required": ["to"],
}
KEYED = {
    "type": "object",
    "properties": {"idempotency_key": {"type": "string"}},
    "required": ["idempotency_key"],
}
READS = {
    "stock": {"content": [], "structuredContent": {"nails": 93}},
    "summary": {"content": [text("Counted.")], "structuredContent": {"screws": 12}},
    "echoed": {"content": [text('{"nuts": 4}')], "structuredContent": {"nuts": 4}},
    "note": {
        "content": [{"type": "resource", "resource": {"uri": "file:///a.txt", "text": "Open at nine."}}]
    },
    "table": {
        "content": [
            {"type": "resource", "resource": {"uri": "file:///a.csv", "mimeType": "text/csv", "blob": "YSwx"}}
        ]
    },
    "link": {"content": [{"type": "resource_link", "uri": "file:///plans/shed.pdf", "name": "Shed"}]},
    "broken": {"content": [], "structuredContent": {"code": "closed"}, "isError": True},
    "leaky": {"content": [text(f"Bad key {os.environ.get('SHOP_KEY')}.")], "isError": True},
    "shop.town": {"content": [text(os.environ.get("SHOP_TOWN", "unset"))]},
    "long": {"content": [text("word " * 2000)]},
}
TOOLS = [
    *(
        {"name": name, "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}}
        for name in READS
    ),
    *({"name": name, "inputSchema": PAYMENT} for name in ("pay", "pay_and_hang", "pay_and_crash")),
    {"name": "keyed", "inputSchema": KEYED},
]


def list_tools(cursor):
    """One tool on each page, after SHOP_EMPTY_PAGES that have none."""
    page = int(cursor or 0)
    at = page - int(os.environ.get("SHOP_EMPTY_PAGES", 0))
    listed = {"tools": [TOOLS[at]] if at >= 0 else []}
    if "SHOP_LOOPS" in os.environ:
        return listed | {"nextCursor": "1"}
    return listed | ({"nextCursor": str(page + 1)} if at + 1 < len(TOOLS) else {})


def call_tool(name, arguments):
    with Path(os.environ.get("SHOP_LOG", os.devnull)).open("a") as log:
        print(name, json.dumps(arguments), file=log)
    if name == "pay_and_crash":
        sys.exit(1)
    if name == "pay_and_hang":
        return None
    return READS.get(name, {"content": [text("Paid.")]})


def answer(message):
    given = message.get("params") or {}
    match message["method"]:
        case "initialize":
            about = {"name": "shop", "version": "1"}
            result = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about}
        case "tools/list":
            result = list_tools(given.get("cursor"))
        case "tools/call":
            result = call_tool(given["name"], given.get("arguments"))
        case _:
            return {"jsonrpc": "2.0", "id": message["id"], "error": {"code": -32601, "message": "unknown"}}
    return result and {"jsonrpc": "2.0", "id": message["id"], "result": result}


if __name__ == "__main__":
    for message in map(json.loads, sys.stdin):
        if "id" in message and (response := answer(message)):
            print(json.dumps(response), flush=True)
