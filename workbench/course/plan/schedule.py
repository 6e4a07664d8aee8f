"""A plan is never stored. It is worked out anew from the goal and the results, so it follows them."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Literal, NamedTuple

from workbench.core.formatting import counted
from workbench.course.drills.record import Diagnosis, latest_marks
from workbench.course.interview.attempt import Attempt
from workbench.course.interview.interview import Interview
from workbench.course.interview.progress import WEAK_BELOW, weak_topics
from workbench.course.interview.walkthrough import STEPS
from workbench.course.plan.goal import Goal, Level

# The order in which questions are worth doing, by our own judgement of how often they are asked.
_WALKTHROUGHS = (
    "01-streaming-chat", "04-inference-batching", "05-rag", "02-api-platform",
    "06-overload", "13-agent-platform", "07-conversation-safety", "03-gateway-credits",
    "14-frontier-serving", "08-code-generation", "10-evaluation-pipeline",
    "15-image-service", "11-distributed-training", "09-prompt-registry", "12-voice-assistant",
)  # fmt: skip
_WALKTHROUGH_MINUTES = sum(minutes for _, minutes in STEPS.values())
_MOCK_MINUTES = 45
_DRILL_MINUTES = 10


class Syllabus(NamedTuple):
    walkthroughs: int
    drills: int
    mocks: int


SYLLABUS: dict[Level, Syllabus] = {
    "mid-level": Syllabus(4, 3, 1),
    "senior": Syllabus(8, 6, 2),
    "staff": Syllabus(12, 10, 3),
}


class Task(NamedTuple):
    kind: Literal["Walkthrough", "Review", "Drill", "Mock"]
    title: str
    link: str
    minutes: int


class Plan(NamedTuple):
    days: dict[date, list[Task]]  # those that have something to do, in order
    left_out: list[Task]
    done: Syllabus


@dataclass(frozen=True)
class Results:
    attempts: Sequence[Attempt]  # both have the newest first
    diagnoses: Sequence[Diagnosis]

    def finished(self, mode: str) -> list[Attempt]:
        return [attempt for attempt in self.attempts if attempt.mode == mode and attempt.ended_at]

    def minutes_on(self, day: date) -> int:
        """By the plan's own allowances, so that finishing a day's work does not bring on the next day's."""
        steps = (
            step for a in self.attempts for step, at in a.answered_at.items() if date.fromtimestamp(at) == day
        )
        drills = sum(one.revealed and date.fromtimestamp(one.at) == day for one in self.diagnoses)
        return sum(STEPS[step][1] for step in steps) + _DRILL_MINUTES * drills


def make_plan(goal: Goal, results: Results, titles: Mapping[str, str], today: date) -> Plan:
    """Time goes first to one walkthrough and one mock, then to weak topics, then to the rest in turn."""
    days = [today + timedelta(n) for n in range(max(1, (goal.interview_on - today).days))]
    room = dict.fromkeys(days, goal.minutes_a_day) | {today: goal.minutes_a_day - results.minutes_on(today)}
    placed = defaultdict(list)
    left_out = []

    def place(task: Task, possible: Sequence[date]) -> None:
        if task.minutes > goal.minutes_a_day:
            for half in ("first", "second"):
                place(task._replace(title=f"{task.title}, {half} half", minutes=task.minutes // 2), possible)
        elif day := next((day for day in possible if room[day] >= task.minutes), None):
            placed[day].append(task)
            room[day] -= task.minutes
        else:
            left_out.append(task)

    wanted = SYLLABUS[goal.level]
    walkthroughs = list(_walkthroughs(results, titles, wanted.walkthroughs))
    solved = sum(mark == 1 for mark in latest_marks(results.diagnoses).values())
    drills = [Task("Drill", "Find a hidden fault", "drills", _DRILL_MINUTES)] * (wanted.drills - solved)
    mocks = list(_mocks(results, titles, wanted.mocks))
    for task in [*_marking(results), *walkthroughs[:1]]:
        place(task, days)
    for task in mocks[:1]:
        place(task, days[::-1])
    for due, task in _reviews(results, titles):
        if due <= days[-1]:
            place(task, [day for day in days if day >= due])
    # With time to spare, the work is spread out, since spaced practice is remembered better.
    stride = max(1, (len(days) - len(mocks)) // max(1, len(walkthroughs), len(drills)))
    rest: list[tuple[Task, list[date]]] = []  # each with the days to try, in order
    for turn, (drill, walkthrough, mock) in enumerate(
        itertools.zip_longest(drills, walkthroughs[1:], mocks[1:])
    ):
        if drill:
            rest.append((drill, _starting_at(days, turn * stride)))
        if walkthrough:
            rest.append((walkthrough, _starting_at(days, (turn + 1) * stride)))
        if mock:
            rest.append((mock, days[-2 - turn :: -1]))  # as late as it can be
    if sum(task.minutes for task, _ in rest) <= sum(room.values()):
        rest.sort(key=lambda pair: pair[0].kind == "Drill")  # or each day's drill keeps out an hour's work
    for task, possible in rest:
        place(task, possible)
    done = Syllabus(
        wanted.walkthroughs - len(walkthroughs), wanted.drills - len(drills), wanted.mocks - len(mocks)
    )
    return Plan(
        {day: sorted(placed[day], key=lambda t: t.kind == "Mock") for day in days if day in placed},
        left_out,
        done,
    )


def _starting_at(days: list[date], start: int) -> list[date]:
    return days[start:] + days[:start]


def _walkthroughs(results: Results, titles: Mapping[str, str], count: int) -> Iterator[Task]:
    finished = {attempt.name for attempt in results.finished("guided")}
    for name in (name for name in _WALKTHROUGHS[:count] if name not in finished):
        begun = next((one for one in results.attempts if (one.name, one.mode) == (name, "guided")), None)
        link = f"interview?attempt={begun.id}" if begun else f"interview?question={name}"
        answered = sum(STEPS[step][1] for step in begun.answered_at) if begun else 0
        yield Task("Walkthrough", titles[name], link, _WALKTHROUGH_MINUTES - answered)


def _mocks(results: Results, titles: Mapping[str, str], count: int) -> Iterator[Task]:
    taken = [attempt.name for attempt in results.finished("mock")]
    fresh = [name for name in _WALKTHROUGHS[3::-1] if name not in taken]
    begun = [
        Task("Mock", titles[one.name], f"interview?attempt={one.id}", _MOCK_MINUTES)
        for one in results.attempts
        if one.mode == "mock" and not one.ended_at and one.name in titles
    ]
    new = [
        Task("Mock", titles[name], f"interview?question={name}&mock=true", _MOCK_MINUTES) for name in fresh
    ]
    yield from (begun + new)[: max(0, count - len(taken))]


def _marking(results: Results) -> Iterator[Task]:
    for attempt in results.finished("mock"):
        interview = Interview(attempt, attempt.started_at)
        if steps := interview.to_mark:
            title = f"Mark {counted(len(steps), 'spoken step')} of your mock, “{interview.walkthrough.title}”"
            yield Task("Review", title, f"interview?attempt={attempt.id}", len(steps))


def _reviews(results: Results, titles: Mapping[str, str]) -> Iterator[tuple[date, Task]]:
    for topic in weak_topics(results.attempts):
        if topic.name in titles:
            step, minutes = STEPS[topic.step]
            title = f"{step}, in “{titles[topic.name]}”, "
            title += (
                f"where you had {topic.mark:.0%}" if topic.mark < WEAK_BELOW else "again, so that it stays"
            )
            link = f"interview?question={topic.name}&review={topic.step}"
            yield date.fromtimestamp(topic.due_at), Task("Review", title, link, minutes)
