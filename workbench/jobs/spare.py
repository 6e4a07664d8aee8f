"""The gateway's half of running in spare capacity. The engine's scheduler has the other.

A fleet is sized for its peak, so most of the time some of it is idle. A batch is work that can wait for
those gaps, and that is why it is sold at half price. Each line of its file is one request. Lines start only
while no live request is in flight, and the engine pre-empts them when one arrives, so a caller who is
waiting does not queue behind them.
"""

from collections.abc import Sequence

from workbench.pipeline.request import Request

_AT_ONCE = 8
_HOLD_BACK = 64
_STARVED_AFTER_S = 2


def has_room(live_requests: int, lines: Sequence[Request]) -> bool:
    """Only one line at a time is short of the engine, so a live request finds no queue at the encoders."""
    all_are_assembled = all(line.context.messages for line in lines)
    return not live_requests and len(lines) < _AT_ONCE and all_are_assembled


def is_owed_a_place(live_requests: int, capacity: int, lines: Sequence[Request], waited_s: float) -> bool:
    """A gateway that is never idle would starve a batch. So one line at a time then runs as live work."""
    has_one = any(line.options.keeps_its_place for line in lines)
    is_lightly_loaded = 0 < live_requests < capacity / 2
    return is_lightly_loaded and waited_s > _STARVED_AFTER_S and not has_one


def as_line(request: Request, name: str, *, keeps_its_place: bool = False) -> Request:
    """Nobody watches it stream, so its answer is screened in larger pieces."""
    request.options = request.options._replace(batch_line=name, keeps_its_place=keeps_its_place)
    request.knobs = request.knobs.replace(hold_back=max(_HOLD_BACK, request.knobs.hold_back))
    return request
