"""The command that gates a release."""

import json
import sys
from typing import Annotated

import typer

from workbench.cli.accounts import open_workbench
from workbench.cli.options import AsJson, KnobOptions, knob_values
from workbench.cli.terminal import printable

_VERSION = "A model, a tuned model's id, or a stored prompt such as support@prod."


def evaluate(
    baseline: Annotated[str, typer.Argument(help=_VERSION)],
    candidate: Annotated[str, typer.Argument(help=_VERSION)],
    suite: Annotated[
        list[str] | None,
        typer.Option(
            help="A shipped suite, or a CSV or JSON file. By default: correctness, groundedness, safety, "
            "format."
        ),
    ] = None,
    knob: KnobOptions = None,
    candidate_knob: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="Set a knob for the candidate alone.")
    ] = None,
    confidence: Annotated[float, typer.Option(help="That all the intervals hold the truth at once.")] = 0.95,
    tenant: Annotated[str, typer.Option(help="Whose prompts and models they are.")] = "demo",
    as_json: AsJson = False,
) -> None:
    """Compare two versions on the same cases. Exits with 1 on a regression, and 2 if it could not run."""
    from workbench import evals
    from workbench.evals.run import EVALUATING, knobs_of
    from workbench.evals.suites import CORE

    def progress(done: int, total: int) -> None:
        if sys.stderr.isatty():
            print(f"{done} of {total} answers", end="\r" if done < total else "\n", file=sys.stderr)

    try:
        knobs = EVALUATING.replace(**knob_values(knob))
        changed = (
            knobs_of(candidate, knobs).replace(**knob_values(candidate_knob)) if candidate_knob else candidate
        )
        with open_workbench() as bench:
            report = evals.evaluate(
                bench,
                baseline,
                changed,
                suite or CORE,
                knobs=knobs,
                confidence=confidence,
                tenant=tenant,
                progress=progress,
            )
    except Exception as error:  # a crash would exit with 1, and a gate would take that for a regression
        print(printable(f"Error: {error}"), file=sys.stderr)
        raise typer.Exit(2) from None
    if as_json:
        print(json.dumps(report.to_dict(), indent=2))
    else:
        print(f"{'suite':24} cases baseline candidate change  interval")
        for one in report.comparisons:
            counts = f"{one.cases:5} {one.baseline:8} {one.candidate:9} {one.change:+6.0%}"
            print(printable(f"{one.name:24} {counts}  {one.low:+4.0%} to {one.high:+4.0%}  {one.verdict}"))
        print(
            "Regression."
            if report.regressed
            else "No regression shown. A loss within the interval is possible."
        )
    raise typer.Exit(int(report.regressed))
