"""The estimator, the simulator and the planner."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from workbench.cli import my_server
from workbench.cli.options import AsJson, KnobOptions, knob_values, print_figures
from workbench.core.errors import InvalidInput
from workbench.core.formatting import quantity
from workbench.core.knobset import already_told
from workbench.core.notices import collecting

if TYPE_CHECKING:
    from workbench.sim.estimator.sheet import Line
    from workbench.sim.hardware import Hardware
    from workbench.sim.machine import Machine

Model = Annotated[
    str | None,
    typer.Option(help="A preset, a checkpoint's folder or config.json, a GGUF file, or a hub name."),
]
Gpu = Annotated[str | None, typer.Option(help="A preset.")]
Gpus = Annotated[int | None, typer.Option(help="GPUs in one replica.")]
Precision = Annotated[
    str | None, typer.Option(help="fp16, bf16, fp8, fp4, int8 or int4. By default, the checkpoint's own.")
]
Parallelism = Annotated[str | None, typer.Option(help="tensor, or expert with data-parallel attention.")]
Input = Annotated[int | None, typer.Option(help="Tokens in each prompt.")]
Output = Annotated[int | None, typer.Option(help="Tokens in each answer.")]


def estimate(
    model: Model = None,
    gpu: Gpu = None,
    gpus: Gpus = None,
    precision: Precision = None,
    batch: Annotated[str | None, typer.Option(help="Requests at once, or max.")] = None,
    input: Input = None,
    output: Output = None,
    of: Annotated[
        Literal["serving", "training", "index", "images"], typer.Option(help="What to estimate.")
    ] = "serving",
    knob: KnobOptions = None,
    as_json: AsJson = False,
    parallelism: Parallelism = None,
) -> None:
    """Memory, speed, GPUs and cost, with the working. Exits with 1 if the design cannot work."""
    from workbench.gateway.prices import api_price
    from workbench.settings import Settings
    from workbench.sim.estimator.diffusion import estimate_images
    from workbench.sim.estimator.fleet import estimate_fleet
    from workbench.sim.estimator.knobs import EstimatorKnobs
    from workbench.sim.estimator.serving import estimate_serving
    from workbench.sim.estimator.training import estimate_training
    from workbench.sim.estimator.vectors import estimate_index

    lengths = {"batch": 0 if batch and batch.lower() == "max" else batch, "input": input, "output": output}
    values = _given(knob, model, gpu, gpus, precision, parallelism, **lengths)
    if of != "serving" and not (precision or "precision" in knob_values(knob)):
        del values["precision"]  # only serving reads it, and the user has not set it
    knobs = EstimatorKnobs(**values)
    hardware = _hardware(knobs.model, knobs.precision)
    if of == "serving":
        replica = knobs.deployment(hardware)
        price = api_price(Settings().home, knobs.api_tier, replica.shape.parameters)
        with already_told():  # the fleet reads every knob that one replica does, and more
            serving = estimate_serving(knobs, replica)
        sheets = [serving, estimate_fleet(knobs, replica, price)]
    elif of == "training":
        sheets = [estimate_training(knobs, hardware.model(knobs.model), hardware.gpu(knobs.gpu))]
    elif of == "images":
        sheets = [estimate_images(knobs, hardware.gpu(knobs.gpu))]
    else:
        sheets = [estimate_index(knobs)]
    if sheets[0].problem:
        raise InvalidInput(sheets[0].problem)
    lines = {key: line for sheet in sheets for key, line in sheet.lines.items()}
    if as_json:
        formulas = {key: line.formula for key, line in lines.items()}
        print_figures({key: line.value for key, line in lines.items()} | {"formulas": formulas}, as_json)
    else:
        from workbench.cli.terminal import printable

        _print_working(lines)
        if of == "serving":
            print(
                printable(f"The API is priced as {price.stands_in_for}. The knob api_tier chooses another.")
            )


def simulate(
    trace: Annotated[Path | None, typer.Option(help="A CSV or JSON file. Set rate to scale it.")] = None,
    model: Model = None,
    gpu: Gpu = None,
    gpus: Gpus = None,
    precision: Precision = None,
    replicas: Annotated[int | None, typer.Option(help="Eight, by default.")] = None,
    knob: KnobOptions = None,
    as_json: AsJson = False,
    parallelism: Parallelism = None,
    server: my_server.Results = None,
    server_price: my_server.Price = None,
    server_slots: my_server.Slots = None,
    server_token_budget: my_server.TokenBudget = None,
) -> None:
    """Play traffic through a simulated cluster. Overload is a result, not an error."""
    from workbench.cli.terminal import printable
    from workbench.sim.cluster import simulation
    from workbench.sim.cluster.knobs import ClusterKnobs

    values = _given(knob, model, gpu, gpus, precision, parallelism, replicas=replicas)
    stages = values.get("stages")
    if isinstance(stages, str):
        values["stages"] = [name.strip() for name in stages.split(",") if name.strip()]
    knobs = ClusterKnobs(**values)
    if not (precision or "precision" in knob_values(knob)):
        knobs.model_fields_set.remove("precision")  # it is this command's default, and not the user's choice
    measured = my_server.fitted(server, server_price, server_slots, server_token_budget)
    machine: Machine | None = measured
    if knobs.step_times == "this machine" and not measured:
        from workbench.bench import Workbench
        from workbench.labs.cluster.check import calibrate

        with Workbench() as bench:
            machine = calibrate(bench).result()
    with collecting() as notices:
        run = simulation.simulate(knobs, trace, _hardware(knobs.model, knobs.precision), machine)
    about = {"my_server": measured.figures if as_json else str(measured)} if measured else {}
    print_figures(run.figures | about, as_json)
    for text in notices:
        typer.echo(printable(text), err=True)


def plan(
    model: Model = None,
    rate: Annotated[float | None, typer.Option(help="Requests per second, at the peak.")] = None,
    input: Input = None,
    output: Output = None,
    ttft_s: Annotated[
        float | None, typer.Option("--ttft-s", "--ttft", help="The target for the first token.")
    ] = None,
    tpot_ms: Annotated[
        int | None, typer.Option("--tpot-ms", "--tpot", help="The target for each later token.")
    ] = None,
    gpu: Annotated[list[str] | None, typer.Option(help="A preset to consider. By default, all.")] = None,
    confirm: Annotated[bool, typer.Option("--confirm", help="Run the choice in the simulator.")] = False,
    knob: KnobOptions = None,
    as_json: AsJson = False,
    server: my_server.Results = None,
    server_price: my_server.Price = None,
    server_slots: my_server.Slots = None,
    server_token_budget: my_server.TokenBudget = None,
) -> None:
    """The cheapest deployment that meets a latency target, with the working. Exits with 1 if none does."""
    from workbench.cli.terminal import printable
    from workbench.sim import planner

    targets = {"slo_ttft_s": ttft_s, "slo_tpot_ms": tpot_ms, "gpu_types": gpu or None}
    knobs = planner.PlannerKnobs(
        **_with_options(knob, {"model": model, "rate": rate, "input": input, "output": output, **targets})
    )
    measured = my_server.fitted(server, server_price, server_slots, server_token_budget)
    search = planner.plan_deployment(knobs, _hardware(knobs.model), measured)
    if measured and not search.server:
        raise InvalidInput("The GPUs to consider leave out your server. Add --gpu 'my server'.")
    if measured and not as_json:
        print(printable(" ".join([*search.about_my_server, f"{measured}\n"])))
    best = search.best
    lines = planner.working(best).lines
    simulated = planner.confirm(best) if confirm else None
    advice = planner.advise(search, simulated) if simulated and not simulated.confirmed else None
    slack = planner.slack_knobs(search)
    if as_json:
        more = {
            "formulas": {key: line.formula for key, line in lines.items()},
            "frontier": [one.figures for one in search.frontier],
            "simulated": simulated and asdict(simulated) | {"confirmed": simulated.confirmed},
            "advice": advice and {"knobs": advice.changes, "plan": advice.plan and advice.plan.figures},
            "slack": slack,
        }
        if measured:
            more["my_server"] = measured.figures | {"findings": search.about_my_server}
        print_figures(best.figures | more, as_json)
        return
    print(printable(f"{best}.\nThe limit that binds is {best.limit}. All is estimated, at assumed prices.\n"))
    for sentence in slack.values():
        print(printable(f"{sentence}\n"))
    _print_working(lines)
    print("\nThe frontier, in tokens/s for one user and dollars for a million output tokens:")
    for one in search.frontier[:: 1 + len(search.frontier) // 10]:
        print(printable(f"{1 / one.tpot_s:6.0f} {quantity(one.dollars_per_million, '$'):>10}  {one}"))
    if simulated:
        print(f"\n{simulated}")
    if advice:
        print(printable(str(advice)))


def _given(
    pairs: list[str] | None,
    model: str | None,
    gpu: str | None,
    gpus: int | None,
    precision: str | None,
    parallelism: str | None,
    **more: Any,
) -> dict[str, Any]:
    precision = precision and precision.lower().replace("bfloat", "bf").replace("float", "fp").removeprefix(
        "nv"
    )
    options = {"model": model, "gpu": gpu, "gpus": gpus, "precision": precision, **more}
    options["parallelism"] = parallelism and parallelism.lower()
    return {"precision": "auto"} | _with_options(pairs, options)


def _with_options(pairs: list[str] | None, options: dict[str, Any]) -> dict[str, Any]:
    values = knob_values(pairs)
    given = {name: value for name, value in options.items() if value is not None}
    if twice := [name for name, value in given.items() if values.get(name, str(value)) != str(value)]:
        raise InvalidInput(f"{twice[0]} is set both by its own option and by --knob. Give only one.")
    return values | given


def _print_working(lines: "Mapping[str, Line]") -> None:
    from workbench.cli.terminal import printable

    for key, line in lines.items():
        print(printable(f"{key:34} {quantity(line.value, line.unit):>24} = {line.formula}"))


def _hardware(model: str, precision: str = "auto") -> "Hardware":
    from workbench.settings import Settings
    from workbench.sim.hardware import current_hardware
    from workbench.sim.model_files import with_model_named

    return with_model_named(current_hardware(Settings().home), model, own_precision=precision == "auto")
