"""The entry point, and the commands that start something or send a request."""

import gc
import importlib.util
import json
import subprocess
import sys
from dataclasses import asdict
from typing import Annotated, Any

import typer

from workbench.cli.accounts import credits, keys
from workbench.cli.classroom import doctor, open_classroom, record
from workbench.cli.documents import documents
from workbench.cli.evaluation import evaluate
from workbench.cli.fleet import estimate, plan, simulate
from workbench.cli.notebooks import copy_notebooks
from workbench.cli.options import AsJson, KnobOptions, knob_values, print_figures
from workbench.cli.practice import practice
from workbench.cli.records import log, tenants
from workbench.core.errors import WorkbenchError
from workbench.core.notices import print_notices_plainly
from workbench.core.resources import ROOT

commands = typer.Typer(help="An LLM serving workbench.", no_args_is_help=True, add_completion=False)
benchmarks = typer.Typer(help="Measure a part of the workbench.", no_args_is_help=True)
commands.add_typer(benchmarks, name="bench")
commands.add_typer(keys, name="keys")
commands.add_typer(credits, name="credits")
commands.add_typer(tenants, name="tenants")
commands.add_typer(documents, name="docs")
commands.add_typer(practice, name="practice")
commands.command()(log)
commands.command("eval")(evaluate)
commands.command()(estimate)
commands.command()(simulate)
commands.command()(plan)
commands.command()(doctor)
commands.command()(record)


@commands.command()
def app(
    context: typer.Context,
    port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="By default 8501, or the next free.")
    ] = None,
    browser: Annotated[bool, typer.Option(help="Open the app in a browser.")] = True,
    classroom: Annotated[bool, typer.Option("--classroom", help="Let a class in, with a passcode.")] = False,
    host: Annotated[str | None, typer.Option(help="For a class, listen on this address alone.")] = None,
    new_codes: Annotated[bool, typer.Option("--new-codes", help="End earlier classes' links.")] = False,
) -> None:
    """Start the pages, with the API at /v1. Without --classroom, on this machine only."""
    # Imports make a great many objects and no garbage. ui/launching.py collects again once they are done.
    gc.disable()
    context.call_on_close(gc.enable)
    from streamlit.web import cli

    from workbench.settings import Settings

    settings = Settings()  # a bad setting is easier to read here than in a browser
    options = [*([f"--server.port={port}"] if port else []), *([] if browser else ["--server.headless=true"])]
    if classroom:
        options = open_classroom(settings.home, host or "0.0.0.0", port, browser=browser, new_codes=new_codes)
    elif host or new_codes:
        raise WorkbenchError("--host and --new-codes are for a class. Add --classroom.")
    cli.main(["run", str(ROOT / "app.py"), *options], prog_name="streamlit")


@commands.command()
def serve(
    port: Annotated[int, typer.Option(min=1, max=65535)] = 8000,
    host: Annotated[str, typer.Option(help="0.0.0.0 lets other machines in.")] = "127.0.0.1",
    knob: KnobOptions = None,
) -> None:
    """Start the OpenAI-compatible API alone, at /v1. Knobs set here are the operator's."""
    from workbench.api import server
    from workbench.bench import Workbench
    from workbench.settings import Settings

    with Workbench(api_knobs=Settings().api_knobs | knob_values(knob)) as bench:
        server.serve(bench, host, port)


@commands.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def lab(context: typer.Context) -> None:
    """Open JupyterLab on your own copy of the notebooks. Other options go to Jupyter."""
    from workbench.settings import Settings

    if importlib.util.find_spec("jupyterlab") is None:
        raise WorkbenchError("JupyterLab is not installed. Run `pip install jupyterlab`, then try again.")
    folder = Settings().home / "notebooks"
    copy_notebooks(folder)
    quiet = ["--LabApp.news_url=None", "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    raise typer.Exit(subprocess.call([sys.executable, "-m", "jupyterlab", *quiet, *context.args], cwd=folder))


@commands.command()
def ask(
    prompt: str,
    as_json: Annotated[bool, typer.Option("--json", help="Print the whole reply, with its trace.")] = False,
    knob: KnobOptions = None,
    tenant: Annotated[str, typer.Option(help="Who is asking.")] = "demo",
) -> None:
    """Send one prompt through the pipeline. Exits with 1 if it is rejected or fails."""
    from workbench.bench import Workbench
    from workbench.cli.terminal import print_as_it_streams
    from workbench.core.knobs import Knobs

    knobs = Knobs(**knob_values(knob))
    with Workbench() as bench, bench.stream(prompt, knobs, tenant=tenant) as stream:
        if as_json:
            print(json.dumps(stream.result().to_dict(), indent=2))
        else:
            print_as_it_streams(stream)
        raise typer.Exit(int(stream.result().outcome in ("rejected", "failed")))


@benchmarks.command()
def engine(
    model: Annotated[str, typer.Option(help="small or large.")] = "small",
    batch: Annotated[int, typer.Option(help="Requests that start together.")] = 1,
    input: Annotated[int, typer.Option(help="Tokens in each prompt.")] = 64,
    output: Annotated[int, typer.Option(help="Tokens in each answer.")] = 64,
    threads: Annotated[int | None, typer.Option(help="CPU threads.")] = None,
    precision: Annotated[str | None, typer.Option(help="float32, bfloat16, float16, int8 or int4.")] = None,
    runs: Annotated[int, typer.Option(help="Report the median of this many.")] = 3,
    as_json: AsJson = False,
) -> None:
    """Measure the engine alone. Output tokens per second include the time spent on prefill."""
    from workbench.bench import Workbench
    from workbench.labs.decoding.experiment import throughput
    from workbench.labs.decoding.knobs import ThroughputKnobs

    knobs = ThroughputKnobs().replace(model=model, batch=batch, input=input, output=output, runs=runs)
    given: dict[str, Any] = {"threads": threads, "precision": precision}
    with Workbench(**{name: value for name, value in given.items() if value is not None}) as bench:
        figures = dict(knobs) | asdict(throughput(bench, knobs).result())
    print_figures(figures, as_json)


def main() -> None:
    print_notices_plainly()
    try:
        commands()
    except WorkbenchError as error:
        sys.exit(f"Error: {error}")
