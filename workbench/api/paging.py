"""OpenAI's lists: `limit` items, from just `after` an id."""

from collections.abc import Sequence

from starlette.responses import JSONResponse, Response

from workbench.api.errors import ApiError
from workbench.api.exchange import Exchange
from workbench.api.plan import Json


def page_of(exchange: Exchange, newest_first: Sequence[Json], default_limit: int = 20) -> Response:
    query = exchange.http.query_params
    limit, order = query.get("limit", str(default_limit)), query.get("order", "desc")
    if not (limit.isdecimal() and len(limit) < 6 and 1 <= int(limit) <= 10_000):
        raise ApiError(400, "limit must be a whole number from 1 to 10,000.", "invalid_value", "limit")
    if order not in ("asc", "desc"):
        raise ApiError(400, "order must be asc or desc.", "invalid_value", "order")
    items = newest_first if order == "desc" else newest_first[::-1]
    ids, after = [item["id"] for item in items], query.get("after")
    if after and after.startswith("file-") and after not in ids:  # deleted since, but file ids sort by age
        ids = sorted([*ids, after], reverse=order == "desc")
        items, after = items[ids.index(after) :], None
    if after and after not in ids:
        raise ApiError(400, f"There is no {after[:100]!r} in this list.", "invalid_value", "after")
    start = ids.index(after) + 1 if after else 0
    data = items[start : start + int(limit)]
    ends = {"first_id": data[0]["id"] if data else "", "last_id": data[-1]["id"] if data else ""}
    return JSONResponse({"object": "list", "data": data, "has_more": start + len(data) < len(items)} | ends)
