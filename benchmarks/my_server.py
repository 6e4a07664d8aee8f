"""Fit a real llama.cpp server from guidellm's results, and predict loads that the fit did not see.

python benchmarks/my_server.py FOLDER           measures into FOLDER, in about five minutes, and then fits
python benchmarks/my_server.py FOLDER --refit   fits what FOLDER already holds

It needs llama-server and guidellm on the PATH, or their paths in LLAMA_SERVER and GUIDELLM. The server runs
on one thread, so that guidellm has a core of its own. Exits with 1 if a figure is out by more than 20%.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import httpx2
from processes import listening

from workbench.core.formatting import duration
from workbench.sim.measured import FIGURES, Comparison
from workbench.sim.my_server import check_server, fit_server
from workbench.workers.hub import fetch_model

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TARGET = 0.2


def lengths(prompt: int, output: int, spread: float) -> str:
    """guidellm's options for lengths that vary by this share of their mean, and by at most twice that."""
    options = ["kind=synthetic_text"]
    for name, mean in {"prompt_tokens": prompt, "output_tokens": output}.items():
        stdev = round(spread * mean)
        least = max(4, mean - 2 * stdev)
        options.append(f"{name}={mean},{name}_stdev={stdev},{name}_min={least},{name}_max={mean + 2 * stdev}")
    return ",".join(options)


# Each is a profile, its streams or rates, the lengths, and the requests in each of its loads.
RUNS = {
    "fit": ("concurrent", "1,2,4,8", lengths(140, 22, 0.6), 16),
    "check-long-answers": ("concurrent", "3", lengths(60, 48, 0.2), 15),
    "check-long-prompts": ("concurrent", "6", lengths(260, 14, 0.2), 20),
    "check-poisson": ("poisson", "0.45,0.75", lengths(100, 18, 0.3), 22),
}


def program(name: str, variable: str) -> str:
    return os.environ.get(variable) or shutil.which(name) or sys.exit(f"Put {name} on the PATH.")


def measure(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    model = fetch_model(MODEL, lambda progress: None)
    with tempfile.TemporaryDirectory() as scratch:
        gguf = Path(scratch) / "small.gguf"
        export = Path(__file__).parents[1] / "scripts" / "export_gguf.py"
        subprocess.run([sys.executable, export, model, gguf, "Q8_0"], check=True)
        command = [program("llama-server", "LLAMA_SERVER"), "-m", str(gguf), "-t", "1", "-c", "4096"]
        command += ["--parallel", "4", "--no-cache-prompt", "--cache-ram", "0", "--log-disable"]
        with listening([*command, "--host", "127.0.0.1", "--port"]) as (port, _):
            url = f"http://127.0.0.1:{port}"
            while httpx2.get(f"{url}/health").is_error:  # it listens before it has loaded the model
                time.sleep(0.2)
            httpx2.post(f"{url}/v1/completions", json={"prompt": "Warm up. " * 20, "max_tokens": 4})
            for seed, name in enumerate(RUNS):
                print(f"Measuring {name}", flush=True)
                run_guidellm(url, model, name, seed, folder)


def run_guidellm(url: str, tokenizer: Path, name: str, seed: int, folder: Path) -> None:
    profile, levels, data, requests = RUNS[name]
    level = "rate" if profile == "poisson" else "streams"
    options = {
        "backend": f"kind=openai_http,target={url},request_format=/v1/completions",
        "tokenizer": f"kind=hf_auto,model={tokenizer}",
        "profile": f"kind={profile}",
        "constraint": f"kind=max_requests,count={requests}",
        "data": data,
        "seed": f"kind=static,value={seed}",
        "output": f"kind=json,path={folder.resolve() / name}.json",
    }
    command = [program("guidellm", "GUIDELLM"), "run", "--disable-console"]
    command += [f"--{option}={value}" for option, value in options.items()]
    command += ["--override", f"profile.{level}", levels]
    # Each of guidellm's worker processes polls, and by default there are ten.
    subprocess.run(command, check=True, cwd=folder, env=os.environ | {"GUIDELLM__MAX_WORKER_PROCESSES": "1"})


def report(folder: Path) -> float:
    """Returns the worst error on the loads that the fit did not see."""
    server = fit_server(folder / "fit.json")
    print(server)
    print("Milliseconds per", {name: round(1000 * one, 4) for name, one in server.times._asdict().items()})
    print("\nThe loads of the fit, each predicted from the others. Measured, and the simulator's error:")
    show(server.comparisons)
    print("\nLoads that the fit did not see:")
    unseen = check_server(server, sorted(folder.glob("check-*.json")))
    show(unseen)
    return max(abs(error) for one in unseen for error in one.errors.values())


def show(comparisons: Sequence[Comparison]) -> None:
    print(f"{'':42}", *(f"{title:>19}" for title in FIGURES.values()))
    for one in comparisons:
        *times, tokens_per_s = one.measured
        figures = [*map(duration, times), f"{tokens_per_s:.1f} tokens/s"]
        cells = (
            f"{figure:>13} {error:+z5.0%}" for figure, error in zip(figures, one.errors.values(), strict=True)
        )
        print(f"{one.load:42}", *cells)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--refit", action="store_true")
    arguments = parser.parse_args()
    if not arguments.refit:
        measure(arguments.folder)
    worst = report(arguments.folder)
    print(f"\nThe worst error is {worst:.0%}, and the target is {TARGET:.0%}.")
    sys.exit(worst > TARGET)
