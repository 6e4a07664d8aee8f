"""Counting the cores that a container leaves us, from copies of the files that Linux would show."""

import os

import psutil
import pytest

from workbench.core.machine import fit_thread_pools_to_quota, usable_cores

V2 = "30 24 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate"
V1 = "35 25 0:31 {} /sys/fs/cgroup/cpu,cpuacct ro,nosuid - cgroup cgroup rw,cpu,cpuacct"
CPUSET = "36 25 0:32 / /sys/fs/cgroup/cpuset ro - cgroup cgroup rw,cpuset"


@pytest.fixture
def host(tmp_path, monkeypatch):
    """Sixteen cores of two hyperthreads each."""

    def make(group="0::/", mounts=V2, limits=None, allowed=range(32)):
        files = {"proc/self/cgroup": group, "proc/self/mountinfo": mounts}
        files |= {f"sys/fs/cgroup/{name}": text for name, text in (limits or {}).items()}
        for cpu in range(32):
            topology = f"sys/devices/system/cpu/cpu{cpu}/topology"
            files[f"{topology}/thread_siblings_list"] = f"{cpu % 16},{cpu % 16 + 16}"
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text + "\n")
        monkeypatch.setattr(psutil, "cpu_count", lambda logical=True: 32 if logical else 16)
        monkeypatch.setattr(psutil.Process, "cpu_affinity", lambda self: list(allowed), raising=False)
        return tmp_path

    return make


@pytest.mark.parametrize(("allowed", "cores"), [(range(32), 16), ([0, 1, 2], 3), ([0, 16, 1, 17], 2)])
def test_the_affinity_is_counted_in_physical_cores(host, allowed, cores):
    assert usable_cores(host(allowed=allowed)) == cores


@pytest.mark.parametrize(
    ("limit", "cores"),
    [("max 100000", 16), ("400000 100000", 4), ("125000 50000", 2), ("50000 100000", 1), ("6400 100", 16)],
)
def test_a_quota_is_counted_in_whole_cores(host, limit, cores):
    assert usable_cores(host(limits={"cpu.max": limit})) == cores


def test_the_tightest_of_the_nested_groups_holds(host):
    limits = {
        "pods/cpu.max": "800000 100000",
        "pods/ours/cpu.max": "300000 100000",
        "pods/ours/app/cpu.max": "max 100000",
        "pods/theirs/cpu.max": "100000 100000",
    }
    assert usable_cores(host("0::/pods/ours/app", limits=limits)) == 3


@pytest.mark.parametrize(("branch", "folder"), [("/", "docker/abc/"), ("/", "docker/"), ("/docker/abc", "")])
@pytest.mark.parametrize(("quota", "cores"), [("500000", 5), ("-1", 16)])
def test_version_1_is_read_from_the_host_and_from_a_container(host, branch, folder, quota, cores):
    group = "5:cpuset:/\n4:cpu,cpuacct:/docker/abc\n0::/"
    limits = {
        f"cpu,cpuacct/{folder}cpu.cfs_quota_us": quota,
        f"cpu,cpuacct/{folder}cpu.cfs_period_us": "100000",
    }
    assert usable_cores(host(group, f"{CPUSET}\n{V1.format(branch)}", limits)) == cores


def test_a_system_with_no_such_files_has_its_physical_cores(host):
    assert usable_cores(host() / "elsewhere") == 16


@pytest.mark.parametrize(
    ("limit", "chosen", "threads"), [("2 1", None, "2"), ("2 1", "7", "7"), ("max 1", None, None)]
)
def test_openmp_is_held_to_a_quota_unless_the_user_chose(host, monkeypatch, limit, chosen, threads):
    monkeypatch.setattr(os, "environ", {"OMP_NUM_THREADS": chosen} if chosen else {})
    fit_thread_pools_to_quota(host(limits={"cpu.max": limit}))
    assert os.environ.get("OMP_NUM_THREADS") == threads
