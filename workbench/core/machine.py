"""How many cores, and how much memory, this process may really use.

A container sees all of its host's cores, but may be held to fewer in two ways. Its affinity names the CPUs
that it may run on. Its cgroup's quota (`docker run --cpus`, or a Kubernetes limit) grants it so much CPU time
in each period, usually of 100 ms. Sixteen threads spend a quota of two cores in an eighth of the period, and
then all of them are stopped for the rest.
"""

import math
import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import psutil

_ROOT = Path("/")


def usable_cores(root: Path = _ROOT) -> int:
    """Physical cores, since two hyperthreads share their core's arithmetic units."""
    cores = _allowed_cores(root)
    quota = _quota(root)
    if quota < cores:
        return max(1, math.floor(quota))  # a thread for a part of a core would be throttled
    return cores


def fit_thread_pools_to_quota(root: Path = _ROOT) -> None:
    """OpenMP and BLAS, which FAISS and NumPy use, heed the affinity but not the quota.

    They read this variable as they load, so call this before importing them.
    """
    if math.isfinite(_quota(root)):
        os.environ.setdefault("OMP_NUM_THREADS", str(usable_cores(root)))


def usable_memory_bytes(root: Path = _ROOT) -> int:
    """The machine's, or its container's limit if that is less. Past that, the kernel kills a process."""
    least: int = psutil.virtual_memory().total
    for folder in cgroup_folders("memory", root):
        limit = _read(folder / "memory.max") or _read(folder / "memory.limit_in_bytes")  # version 2, or 1
        if limit.isdigit():  # no limit is written as "max", or as a huge number
            least = min(least, int(limit))
    return least


def cgroup_folders(controller: str, root: Path = _ROOT) -> Iterator[Path]:
    """This process's control group, and each one above it, since a limit on any of them holds."""
    groups = {}
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        # Version 1 has a hierarchy for each controller. Version 2 has one for all, and names none.
        if not controllers:
            groups["cgroup2"] = PurePosixPath(group)
        elif controller in controllers.split(","):
            groups["cgroup"] = PurePosixPath(group)

    for line in _read(root / "proc/self/mountinfo").splitlines():
        mount, _, filesystem = line.partition(" - ")
        kind, *_, options = filesystem.split(" ")
        if kind not in groups or (kind == "cgroup" and controller not in options.split(",")):
            continue
        # A container is often shown only its own branch of the hierarchy.
        branch, mount_point = mount.split(" ")[3:5]
        own = groups[kind]
        below = own.relative_to(branch) if own.is_relative_to(branch) else PurePosixPath()
        for folder in (below, *below.parents):
            yield root / mount_point.lstrip("/") / folder


def _quota(root: Path) -> float:
    """In cores. It is infinite if there is none."""
    least = math.inf
    for folder in cgroup_folders("cpu", root):
        quota, _, period = _read(folder / "cpu.max").partition(" ")  # version 2
        if not quota:  # version 1
            quota = _read(folder / "cpu.cfs_quota_us")
            period = _read(folder / "cpu.cfs_period_us")
        if quota.isdigit() and period.isdigit():  # no limit is written as "max" or -1
            least = min(least, int(quota) / int(period))
    return least


def _allowed_cores(root: Path) -> int:
    physical: int = psutil.cpu_count(logical=False) or psutil.cpu_count() or 1
    if not hasattr(psutil.Process, "cpu_affinity"):  # macOS has no affinity
        return physical
    cores = set()
    for cpu in psutil.Process().cpu_affinity():
        siblings = _read(root / f"sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
        cores.add(siblings or str(cpu))  # the hyperthreads of one core all have the same list
    return min(physical, len(cores))


def _read(path: Path) -> str:
    """Empty if there is no such file, as on any system but Linux."""
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""
