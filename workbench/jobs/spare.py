"""The gateway's half of running in spare capacity. The engine's scheduler has the other."""

from collections.abc import Sequence

from workbench.stage import Request

_AT_ONCE, _HOLD_BACK = 8, 64


def has_room(live_requests: int, lines: Sequence[Request]) -> bool:
    """Only one line at a time is short of the engine, so a live request finds no queue at the encoders."""
    return not live_requests and len(lines) < _AT_ONCE and all(line.prompt_messages for line in lines)


def as_line(request: Request, name: str) -> Request:
    """Nobody watches it stream, so its answer is screened in larger pieces."""
    request.batch_line = name
    request.knobs = request.knobs.replace(hold_back=max(_HOLD_BACK, request.knobs.hold_back))
    return request
