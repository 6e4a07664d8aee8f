"""OpenAI's lists: `limit` items, from just `after` an id."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

from fastapi import Depends, Query
from starlette.responses import JSONResponse, Response

from workbench.api.errors import ApiError
from workbench.api.plan import Json


@dataclass
class _Page:
    limit: Annotated[int | None, Query(ge=1, le=10_000)] = None
    order: Literal["asc", "desc"] = "desc"
    after: str = ""

    def of(self, newest_first: Sequence[Json], default_limit: int = 20) -> Response:
        items = newest_first if self.order == "desc" else newest_first[::-1]
        ids = [item["id"] for item in items]
        after = self.after
        # Deleted since, but file ids sort by age.
        if after and after.startswith("file-") and after not in ids:
            ids = sorted([*ids, after], reverse=self.order == "desc")
            items = items[ids.index(after) :]
            after = ""
        if after and after not in ids:
            raise ApiError(400, f"There is no {after[:100]!r} in this list.", "invalid_value", "after")
        start = ids.index(after) + 1 if after else 0
        data = items[start : start + (self.limit or default_limit)]
        more = start + len(data) < len(items)
        ends = {"first_id": data[0]["id"] if data else "", "last_id": data[-1]["id"] if data else ""}
        return JSONResponse({"object": "list", "data": data, "has_more": more} | ends)


Page = Annotated[_Page, Depends()]
