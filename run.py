"""Set the workbench up in .venv, then start the app, the tests or JupyterLab. Standard library only."""

import argparse
import hashlib
import os
import platform
import re
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
TORCH_INDEXES = {
    "cpu": "https://download.pytorch.org/whl/cpu",
    "cuda": "https://download.pytorch.org/whl/cu130",
}
# Each command's extra in pyproject.toml, and the module that it runs.
COMMANDS = {
    "app": ("", ["workbench", "app"]),
    "doctor": ("", ["workbench", "doctor"]),
    "test": ("test", ["pytest"]),
    "practice": ("", ["workbench", "practice"]),
    "lab": ("lab", ["workbench", "lab"]),
}

# Where the pinned torch has wheels, as the oldest system for each. The others have wheels there too.
NEWEST_PYTHON = (3, 14)
OLDEST_MACOS = (14, 0)
OLDEST_GLIBC = (2, 28)
LLGUIDANCES_OLDEST_GLIBC = (2, 31)  # 1.6.1 has older wheels, but refuses our grammars
CONTAINER = "a Linux container or virtual machine, such as Docker's python:3.13 image"

# What pip's errors say, and what to do about each. The first that matches is the cause.
PIP_FAILURES = {
    r"No space left|Disk quota exceeded|not enough space": (
        "The disk is full. Make room here and in the temporary folder. On Linux, --torch cpu needs less."
    ),
    r"Long Path|WinError 206": "A path is too long for Windows. Move this folder to one with a short path.",
    r"Permission denied|Access is denied|WinError 32": (
        "A file could not be written. Stop any workbench that is running, and check who owns .venv."
    ),
    r"Failed (?:building wheel for|to build) '?(?P<package>[\w.-]+)": (
        "{package} has no wheel for this machine, and could not be compiled."
    ),
    r"subprocess-exited-with-error|metadata-generation-failed": "A package could not be built.",
    r"ResolutionImpossible": "The versions conflict, with each other or with a constraint in pip's settings.",
    r"DO NOT MATCH THE HASHES|Wheel .* is invalid": "A download was damaged. Run `pip cache purge`.",
    r"CERTIFICATE_VERIFY_FAILED": "The index's certificate is not trusted. Behind a proxy, set PIP_CERT.",
    r"Retry\(total=0|Max retries exceeded|Read timed out\.$|incomplete-download|Connection broken:": (
        "The package index could not be reached. Check your connection, and any proxy."
    ),
    r"No matching distribution found for (?P<package>\S+)": (
        "The package index has no {package} for this machine and this Python."
    ),
}


def main() -> int:
    if sys.version_info < (3, 11):  # noqa: UP036 - whatever Python the user has runs this file
        sys.exit(f"The workbench needs Python 3.11 or newer, and this is {sys.version.split()[0]}.")
    parser = argparse.ArgumentParser(
        description=__doc__,
        usage="python run.py [app | test | lab | doctor | practice] [--torch cpu|cuda] [--voice] "
        "[options for that command]",
        epilog="Examples: python run.py --port 8600, python run.py test -k cache",
        allow_abbrev=False,
    )
    parser.add_argument(
        "--torch",
        choices=TORCH_INDEXES,
        help="take torch from its CPU or CUDA index (PyPI's is CPU-only on Windows, and gigabytes on Linux)",
    )
    parser.add_argument("--voice", action="store_true", help="also install speech to text and text to speech")
    options, rest = parser.parse_known_args()
    extra, module = COMMANDS[rest.pop(0) if rest and rest[0] in COMMANDS else "app"]

    extras = [extra] if extra else []
    if options.voice:
        extras.append("voice")
    set_up(",".join(extras), options.torch)
    command = [str(PYTHON), "-m", *module, *rest]
    if "practice" in module:  # its files are in the learner's folder, where one may be called queue.py
        command.insert(1, "-P")
    else:
        os.chdir(ROOT)
    if os.name != "nt":
        os.execv(PYTHON, command)  # become the command, so that a signal meant for it reaches it
    return subprocess.call(command)


def set_up(extra: str, torch_build: "str | None") -> None:
    """Install only what is missing or has changed, so that a second start is immediate."""
    requirements = ROOT / "requirements.txt"
    # An attempt that installed nothing must not tie the next one to the Python that it was made with.
    is_abandoned = is_done("venv", "made") and not has_packages() and not is_made_by_this_python()
    is_new = is_abandoned or not PYTHON.exists() or not is_done("venv", "made")
    if is_new or not has_packages():
        problem = why_no_wheels()
        if problem:
            sys.exit(f"The workbench cannot be installed here. {problem}")
    if is_new:
        print("Making .venv", flush=True)
        try:
            venv.create(VENV, clear=is_abandoned, with_pip=True, symlinks=os.name != "nt")
        except (OSError, subprocess.CalledProcessError) as error:
            sys.exit(f"Could not make {VENV}: {error}\nOn Debian and Ubuntu, install python3-venv first.")
        mark_done("venv", "made")

    if torch_build:
        torch = next(line for line in requirements.read_text().split() if line.startswith("torch=="))
        if not is_done("torch", f"{torch} {torch_build}"):
            # Forced, since the builds share a version number. Its dependencies come with the next step.
            mark_done("project", "stale")
            pip("install", torch, "--force-reinstall", "--no-deps", "--index-url", TORCH_INDEXES[torch_build])
            mark_done("torch", f"{torch} {torch_build}")

    wanted = hashlib.sha256(requirements.read_bytes() + (ROOT / "pyproject.toml").read_bytes() + bytes(ROOT))
    steps = {"project", *filter(None, extra.split(","))}
    if not all(is_done(step, wanted.hexdigest()) for step in steps):
        print("Installing packages. The first time takes a few minutes.", flush=True)
        project = f".[{extra}]" if extra else "."
        # Where a range allows it, an older release with a wheel is better than a newer one to compile.
        pip("install", "--prefer-binary", "--requirement", str(requirements), "--editable", project)
        for step in steps:
            mark_done(step, wanted.hexdigest())


def why_no_wheels() -> "str | None":
    """Which package has no wheel for this machine, and what to do. pip would take minutes to find out."""
    return why_not_this_system() or why_not_this_python()


def why_not_this_system() -> "str | None":
    system = platform.system()
    processor = platform.machine().lower()
    if sys.maxsize < 2**32:
        return "torch has no wheel for a 32-bit Python. Install a 64-bit one, on a 64-bit system."
    if system == "Darwin":
        return why_not_this_mac()
    if system == "Windows":
        return why_not_this_windows()
    if system == "Linux" and processor in ("x86_64", "aarch64"):
        return why_not_this_linux()
    return f"torch has no wheel for {system} on {processor}. Use Linux on x86-64 or ARM64, macOS or Windows."


def why_not_this_mac() -> "str | None":
    if platform.machine() != "arm64":
        if "ARM64" in platform.version():  # under Rosetta, only the kernel's name tells the truth
            return "torch has no wheel for this Python, which is for Intel. Install one for Apple silicon."
        return f"torch, llvmlite, cryptography and turbohtml have no wheels for Intel Macs. Use {CONTAINER}."
    macos = platform.mac_ver()[0]
    if macos and version_of(macos) < OLDEST_MACOS:
        return f"torch has no wheel for macOS {macos}. Upgrade to macOS 14 or newer, or use {CONTAINER}."
    return None


def why_not_this_windows() -> "str | None":
    if sysconfig.get_platform() != "win-arm64":  # the Python's own kind, since Windows emulates an x64 one
        return None
    return (
        "torch, pyarrow, psycopg-binary, pydantic-monty and turbohtml have no wheels for Windows on ARM. "
        "Use Ubuntu in WSL (`wsl --install`), since Linux on ARM has them all."
    )


def why_not_this_linux() -> "str | None":
    library, glibc = platform.libc_ver()
    if library != "glibc":
        return (
            "torch, llvmlite, llguidance and scikit-learn have no wheels for a Linux without glibc, "
            f"such as Alpine with its musl. Use {CONTAINER}."
        )
    if version_of(glibc) < OLDEST_GLIBC:
        return f"torch has no wheel for glibc {glibc}. Use Ubuntu 20.04, Debian 11, RHEL 9 or a later system."
    if version_of(glibc) < LLGUIDANCES_OLDEST_GLIBC and not shutil.which("cargo"):
        return (
            f"llguidance has no wheel for glibc {glibc}. Install Rust from rustup.rs, so that pip can "
            f"compile it, or use {CONTAINER}."
        )
    return None


def why_not_this_python() -> "str | None":
    if platform.python_implementation() != "CPython":
        lacking = f"torch has no wheel for {platform.python_implementation()}."
    elif sys.version_info[:2] > NEWEST_PYTHON:
        version = ".".join(map(str, sys.version_info[:2]))
        lacking = f"The pinned torch, numpy and PyStemmer have no wheels for Python {version}."
    elif sysconfig.get_config_var("Py_GIL_DISABLED"):
        lacking = "Several packages, such as safetensors, have no wheels for a free-threaded Python."
    else:
        return None
    for minor in range(NEWEST_PYTHON[1], 10, -1):
        if shutil.which(f"python3.{minor}"):
            return f"{lacking} Run `python3.{minor} run.py` instead."
    newest = ".".join(map(str, NEWEST_PYTHON))
    command = f"py -{newest}" if platform.system() == "Windows" else f"python{newest}"
    return f"{lacking} Install Python {newest} from python.org, then run `{command} run.py`."


def version_of(text: str) -> "tuple[int, ...]":
    """Its first two numbers, so that "14" and "14.0.1" are both (14, 0)."""
    numbers = [int(number) for number in re.findall(r"\d+", text)]
    return (*numbers, 0)[:2]


def pip(*arguments: str) -> None:
    """pip's errors are shown as they come, and kept to find the cause."""
    errors = ""
    command = [str(PYTHON), "-m", "pip", *arguments]
    with subprocess.Popen(command, cwd=ROOT, stderr=subprocess.PIPE, text=True, errors="replace") as process:
        for line in process.stderr or ():
            print(line, end="", file=sys.stderr, flush=True)
            errors += line
    if process.returncode:
        sys.exit(f"Installing failed. {why_pip_failed(errors, process.returncode)}")


def why_pip_failed(errors: str, status: int) -> str:
    if status < 0:
        return f"pip was ended by signal {-status}. If that was not you, memory may have run out."
    for pattern, advice in PIP_FAILURES.items():
        found = re.search(pattern, errors, re.MULTILINE)
        if found:
            return advice.format(**found.groupdict()) + " pip's own message is above."
    return "pip's message above says why."


def has_packages() -> bool:
    return (VENV / "Lib/site-packages/torch").exists() or any(VENV.glob("lib/python*/site-packages/torch"))


def is_made_by_this_python() -> bool:
    settings = VENV / "pyvenv.cfg"
    lines = settings.read_text(encoding="utf-8").splitlines() if settings.exists() else []
    return f"executable = {os.path.realpath(sys.executable)}" in lines


def is_done(step: str, state: str) -> bool:
    stamp = VENV / f"{step}.done"
    return stamp.exists() and stamp.read_text() == state


def mark_done(step: str, state: str) -> None:
    (VENV / f"{step}.done").write_text(state)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
