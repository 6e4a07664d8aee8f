"""run.py names what has no wheel before it installs anything, and gives the real cause of pip's failure."""

import importlib.util
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

ROOT = Path(__file__).parents[1]
TORCH = "lib/python3.12/site-packages/torch"
MAC = {"system": "Darwin", "machine": "arm64"}


@pytest.fixture
def run(tmp_path):
    """A copy in an empty folder, which records what it would make and install."""
    for name in ("run.py", "requirements.txt", "pyproject.toml"):
        shutil.copy(ROOT / name, tmp_path)
    spec = importlib.util.spec_from_file_location("run", tmp_path / "run.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.made = []

    def create(folder, clear, **options):
        module.made.append("afresh" if clear else "new")
        module.PYTHON.parent.mkdir(parents=True, exist_ok=True)
        module.PYTHON.touch()
        (folder / "pyvenv.cfg").write_text(f"executable = {Path(sys.executable).resolve()}\n")

    module.venv = SimpleNamespace(create=create)
    return module


def pretend(run, python=(3, 12), build="", bits=64, free_threaded=False, others=(), **differences):
    facts = {
        "system": "Linux",
        "machine": "x86_64",
        "version": "",
        "libc_ver": ("glibc", "2.36"),
        "python_implementation": "CPython",
    }
    run.platform = SimpleNamespace(**{name: lambda it=it: it for name, it in (facts | differences).items()})
    run.sysconfig = SimpleNamespace(get_platform=lambda: build, get_config_var=lambda name: free_threaded)
    run.sys = SimpleNamespace(**vars(sys) | {"version_info": python, "maxsize": 2 ** (bits - 1) - 1})
    run.shutil = SimpleNamespace(which=lambda name: name in others)
    run.pip = lambda *arguments: (run.VENV / TORCH).mkdir(parents=True, exist_ok=True)


@pytest.mark.parametrize(
    ("machine", "said"),
    [
        ({"system": "Darwin"}, "torch, llvmlite.* Intel Macs. Use a Linux container"),
        ({"system": "Darwin", "version": "root:xnu/RELEASE_ARM64_T6000"}, "torch.* one for Apple silicon"),
        (MAC | {"mac_ver": ("13.7.1",)}, "torch.* macOS 13.7.1. Upgrade"),
        ({"system": "Windows", "machine": "ARM64", "build": "win-arm64"}, "torch.* Windows on ARM.* WSL"),
        ({"system": "Windows", "python": (3, 15)}, r"torch.* Python 3.15.*`py -3.14 run.py`"),
        ({"python": (3, 16), "others": ["python3.12"]}, r"Python 3.16. Run `python3.12 run.py`"),
        ({"libc_ver": ("glibc", "2.17")}, "torch.* glibc 2.17"),
        ({"libc_ver": ("glibc", "2.28")}, "llguidance.* glibc 2.28. Install Rust"),
        ({"libc_ver": ("", "")}, "torch.* musl"),
        ({"machine": "riscv64"}, "torch.* Linux on riscv64"),
        ({"system": "FreeBSD"}, "torch.* FreeBSD"),
        ({"bits": 32}, "torch.* 32-bit"),
        ({"python_implementation": "PyPy"}, "torch.* PyPy"),
        ({"free_threaded": True}, "free-threaded"),
    ],
)
def test_a_machine_with_no_wheels_is_told_so_before_anything_is_made(run, machine, said):
    pretend(run, **machine)
    with pytest.raises(SystemExit, match=said):
        run.set_up("", None)
    assert not run.VENV.exists()


@pytest.mark.parametrize(
    "machine",
    [
        {"python": (3, 14)},
        {"machine": "aarch64", "libc_ver": ("glibc", "2.31")},
        {"libc_ver": ("glibc", "2.28"), "others": ["cargo"]},
        *(MAC | {"mac_ver": (version,)} for version in ("14", "14.0", "26.1")),
        {"system": "Windows", "machine": "AMD64", "build": "win-amd64"},
        {"system": "Windows", "machine": "ARM64", "build": "win-amd64"},
    ],
)
def test_a_machine_with_wheels_is_set_up(run, machine):
    pretend(run, **machine)
    run.set_up("", None)
    assert run.made == ["new"] and run.has_packages()


def test_the_limits_are_those_of_the_pinned_torch():
    """With another pin, look its wheels up, and correct the limits in run.py and in docs/setup.md."""
    assert "torch==2.13.0" in (ROOT / "requirements.txt").read_text().split()


def test_another_pythons_venv_is_kept_if_it_works_and_replaced_if_it_never_did(run):
    pretend(run)
    run.set_up("", None)
    (run.VENV / "pyvenv.cfg").write_text("executable = /another/python\n")
    pretend(run, python=(3, 15))
    run.set_up("voice", None)
    assert run.made == ["new"]

    (run.VENV / TORCH).rmdir()
    pretend(run)
    run.set_up("", None)
    assert run.made == ["new", "afresh"]


RETRY = "WARNING: Retrying (Retry(total={}, connect=None)) after connection broken by '{}': /simple/x/\n"
NO_MATCH = "ERROR: No matching distribution found for faiss-cpu==1.16.1\n"
BLIP = RETRY.format(4, 'ReadTimeoutError("Read timed out. (read timeout=15)")')


@pytest.mark.parametrize(
    ("errors", "said"),
    [
        (NO_MATCH, "no faiss-cpu==1.16.1 for this machine"),
        (BLIP + NO_MATCH, "no faiss-cpu==1.16.1 for this machine"),
        (RETRY.format(0, "NewConnectionError()") + NO_MATCH, "Check your connection"),
        (RETRY.format(0, "SSLError(CERTIFICATE_VERIFY_FAILED)") + NO_MATCH, "PIP_CERT"),
        (BLIP + "ERROR: Could not install packages: [Errno 28] No space left on device", "disk is full"),
        ("error: subprocess-exited-with-error\nERROR: Failed building wheel for lxml", "lxml has no wheel"),
        ("ERROR: ResolutionImpossible: for help visit", "conflict"),
        ("ERROR: Could not install packages: [Errno 13] Permission denied", "could not be written"),
        (BLIP + "ERROR: something new", "pip's message above says why"),
    ],
)
def test_pips_failure_is_put_down_to_its_real_cause(run, errors, said):
    advice = run.why_pip_failed(errors, 1)
    assert said in advice
    assert ("connection" in advice) == ("connection" in said)


def test_a_real_pip_that_finds_no_wheel_is_shown_and_explained(run, capsys):
    run.PYTHON = Path(sys.executable)
    with pytest.raises(SystemExit, match=r"has no numpy==0.0.1 for this machine"):
        run.pip("install", "--isolated", "--dry-run", "--no-index", "numpy==0.0.1")
    assert "No matching distribution" in capsys.readouterr().err
