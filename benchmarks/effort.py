"""What reasoning_effort buys on the chat models, on generated word problems of two steps."""

import argparse
import random
import re
from statistics import fmean

from workbench import Knobs, Workbench

QUESTIONS = 32
_ASKING = Knobs(max_tokens=128, cache=False, rag=False, screen_input=False, screen_output=False)
_STORIES = (
    "A shelf holds {} books. {} more are added, and then {} are taken away. How many are left?",
    "There are {} boxes with {} pens in each, and {} loose pens. How many pens are there?",
)


def problems() -> dict[str, int]:
    rng = random.Random(0)
    found: dict[str, int] = {}
    while len(found) < QUESTIONS:
        a = rng.randint(5, 12)
        b = rng.randint(3, 9)
        c = rng.randint(2, 7)
        kind = len(found) % 2
        found[_STORIES[kind].format(a, b, c)] = a * b + c if kind else a + b - c
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", choices=["small", "large"], default="small")
    knobs = _ASKING.replace(model=parser.parse_args().model)
    asked = problems()
    with Workbench() as bench:
        bench.ask("Hello", knobs.replace(max_tokens=1))
        for effort in ("none", "low", "high"):
            replies = bench.ask_many(asked, knobs.replace(reasoning_effort=effort))
            last_numbers = [re.findall(r"\d+", reply.trace.text)[-1:] for reply in replies]
            right = sum(
                last == [str(answer)] for last, answer in zip(last_numbers, asked.values(), strict=True)
            )
            print(
                f"{effort:5} {right} of {QUESTIONS} right, "
                f"{fmean(reply.usage.reasoning_tokens for reply in replies):.0f} hidden and "
                f"{fmean(reply.usage.completion_tokens for reply in replies):.0f} billed output tokens",
                flush=True,
            )


if __name__ == "__main__":
    main()
