"""A day's traffic against a fleet: its headroom, and an autoscaler that is always a little late.

A replica's speed and price are the estimator's, and the autoscaler is the Cluster lab's (simulations/day.py).
"""

from collections.abc import Iterator
from typing import NamedTuple

from workbench.animations.animation import Animation, Frame
from workbench.animations.picture import Picture
from workbench.animations.simulations.day import MINUTES, PEAK_AT, SURGE_AT, SURGE_MINUTES, Day, run
from workbench.animations.wording import so_many
from workbench.core.formatting import counted, dollars
from workbench.core.knobset import KnobSet, Moot, knob
from workbench.settings import Settings
from workbench.sim.hardware import current_hardware

_WHOLE_DAY = (0, MINUTES)
_CLOSE_UP = (SURGE_AT - 10, SURGE_AT + SURGE_MINUTES + 15)
_NIGHT_AT = 3 * 60
_MORNING_AT = 11 * 60
_READING_S = 4.5
_PASSING_S = 0.5


class FleetKnobs(KnobSet):
    # fmt: off
    autoscaler: bool = knob(
        True, "fleet", "Autoscaler",
        "Without it, the fleet that the usual peak needs runs all day, with one spare replica.")
    utilisation: float = knob(
        0.7, "fleet", "Share of slots in use",
        "The target utilisation. The rest of the slots are headroom.", "", 0.1, ge=0.4, le=1)
    cold_start: int = knob(
        8, "fleet", "Cold start",
        "The time to get a machine and load the model’s weights.", "minutes", ge=1, le=20)
    surge: float = knob(
        2.0, "fleet", "Surge at 19:00",
        "What a piece of news suddenly multiplies the traffic by, for 45 minutes.", "times", 0.5, ge=1, le=3)
    # fmt: on

    def moot(self) -> Iterator[Moot]:
        if not self.autoscaler:
            yield Moot(["cold_start"], "with no autoscaler, no replica is ever started")


class _Stop(NamedTuple):
    """A minute that gets a frame."""

    minute: int
    span: tuple[int, int]  # the minutes that the chart shows


def animate(knobs: FleetKnobs) -> Animation:
    day = run(
        current_hardware(Settings().home),
        autoscales=knobs.autoscaler,
        utilisation=knobs.utilisation,
        cold_start_minutes=knobs.cold_start,
        surge=knobs.surge,
    )
    explained = _explanations(day, knobs)
    frames = []
    for stop in _stops(knobs, explained):
        caption = explained.get(stop.minute)
        seconds = _READING_S if caption else _PASSING_S
        frames.append(Frame(caption or _count_up(day, stop.minute), _state(day, stop), seconds))

    setting = {
        "traffic": [round(minute.rate, 2) for minute in day.minutes],
        "capacity": [round(minute.ready * day.replica_rate, 2) for minute in day.minutes],
        "most_replicas": max(minute.ready + minute.loading for minute in day.minutes),
    }
    basis = (
        f"Simulated for Llama 3.3 70B on four H100s per replica, at an assumed "
        f"{dollars(day.replica_dollars_per_hour)} per hour. The traffic is assumed."
    )
    return Animation("fleet", "A day’s traffic against a fleet of replicas", basis, frames, setting, 270)


def _stops(knobs: FleetKnobs, explained: dict[int, str]) -> list[_Stop]:
    """One for each hour. Around the surge the chart closes in, and there is one every few minutes."""
    minutes = {*range(0, MINUTES, 60), *explained}
    if knobs.surge == 1:
        return [_Stop(minute, _WHOLE_DAY) for minute in sorted(minutes)]
    start, end = _CLOSE_UP
    minutes.update(range(SURGE_AT - 3, end, 3))
    return [_Stop(minute, _CLOSE_UP if start <= minute < end else _WHOLE_DAY) for minute in sorted(minutes)]


def _state(day: Day, stop: _Stop) -> dict[str, object]:
    now = day.minutes[stop.minute]
    return {
        "minute": stop.minute,
        "clock": _clock(stop.minute),
        "span": stop.span,
        "ready": now.ready,
        "loading": now.loading,
        "in_use": min(1, _load(day, stop.minute)),
        "dollars": round(_spent(day, stop.minute)),
        "refused": _refused(day, stop.minute),
    }


def _load(day: Day, minute: int) -> float:
    """The traffic, as a share of what the ready replicas can serve."""
    now = day.minutes[minute]
    return now.rate / (now.ready * day.replica_rate)


def _spent(day: Day, until: int) -> float:
    """A replica is paid for while it loads."""
    replica_minutes = sum(minute.ready + minute.loading for minute in day.minutes[: until + 1])
    return replica_minutes / 60 * day.replica_dollars_per_hour


def _refused(day: Day, until: int) -> int:
    return round(sum(minute.refused for minute in day.minutes[: until + 1]))


def _clock(minute: int) -> str:
    return f"{minute // 60:02}:{minute % 60:02}"


def _count_up(day: Day, minute: int) -> str:
    now = day.minutes[minute]
    return (
        f"At {_clock(minute)}, {now.rate:.1f} requests arrive per second, and {now.ready} replicas can serve "
        f"{now.ready * day.replica_rate:.1f}."
    )


def _explanations(day: Day, knobs: FleetKnobs) -> dict[int, str]:
    """The minutes at which there is something to say."""
    night = day.minutes[_NIGHT_AT]
    peak = day.minutes[PEAK_AT]
    price = dollars(day.replica_dollars_per_hour)
    captions = {
        0: (
            f"A million requests will arrive today, most of them in the afternoon. One replica can serve "
            f"{day.replica_rate:.2f} per second, and costs {price} per hour, busy or idle."
        ),
        PEAK_AT: (
            f"This is the usual peak, of {peak.rate:.0f} requests per second. It fills "
            f"{_load(day, PEAK_AT):.0%} of the slots on {peak.ready} replicas. Any gap between the traffic "
            "and the line is the headroom."
        ),
        MINUTES - 1: _verdict(day),
    }
    if knobs.autoscaler:
        captions[_NIGHT_AT] = (
            f"At night the autoscaler keeps only {night.ready} replicas, so little is wasted."
        )
        captions[_MORNING_AT] = (
            "The autoscaler adds replicas as the traffic climbs. Each takes "
            f"{counted(knobs.cold_start, 'minute')} to load, so the fleet is always a little behind, and "
            "only its headroom covers the delay."
        )
    else:
        captions[_NIGHT_AT] = (
            f"At night the traffic fills {_load(day, _NIGHT_AT):.0%} of the slots, but all {night.ready} "
            "replicas are still being paid for."
        )
    if knobs.surge > 1:
        captions |= _about_the_surge(day, knobs)
    return captions


def _about_the_surge(day: Day, knobs: FleetKnobs) -> dict[int, str]:
    load = _load(day, SURGE_AT)
    if load > 1:
        effect = f"That is more than the fleet can serve, so {1 - 1 / load:.0%} of requests are turned away."
    else:
        effect = "The fleet has enough headroom, so every request is still served."
    captions = {
        SURGE_AT - 3: "The chart now closes in on one hour of the evening, when the day’s peak is long past.",
        SURGE_AT: f"The product is in the news, and traffic jumps by {knobs.surge - 1:.0%}. {effect}",
    }
    if knobs.autoscaler:
        ordered_at = SURGE_AT + 1
        ready_at = ordered_at + knobs.cold_start
        ordered = counted(day.minutes[ordered_at].loading, "more replica")
        captions[ordered_at] = (
            f"The autoscaler notices within a minute, and orders {ordered}. They are paid for at once, but "
            "can serve nobody until they have loaded the weights."
        )
        lost = _refused(day, ready_at) - _refused(day, SURGE_AT - 1)
        captions[ready_at] = (
            f"The new replicas are ready, {ready_at - SURGE_AT} minutes after the surge began. Meanwhile, "
            f"{so_many(lost, 'request')} had to be turned away."
        )
    return captions


def _verdict(day: Day) -> str:
    refused = _refused(day, MINUTES)
    served = 60 * sum(minute.rate for minute in day.minutes) - refused
    could_serve = 60 * day.replica_rate * sum(minute.ready + minute.loading for minute in day.minutes)
    return (
        f"The day cost {dollars(_spent(day, MINUTES))}, and {so_many(refused, 'request')} had to be turned "
        f"away. Of all the slots that were paid for, {served / could_serve:.0%} were used."
    )


PICTURE = Picture(FleetKnobs, ("autoscaler", "utilisation", "cold_start", "surge"), animate)
