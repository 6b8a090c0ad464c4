import os
import resource

import psutil
import pytest

from mlplab import memory

GB = 2**30


@pytest.fixture(autouse=True)
def no_limits(tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(memory, "CGROUPS", tmp_path)
    monkeypatch.setattr(resource, "getrlimit", lambda kind: (resource.RLIM_INFINITY,) * 2)
    for name in [name for name in os.environ if name.startswith("SLURM_")]:
        monkeypatch.delenv(name)


def test_without_a_limit_the_machines_memory_counts():
    assert memory.total_memory() == psutil.virtual_memory().total


@pytest.mark.parametrize(
    "files",
    [
        {"membership": "0::/", "memory.max": GB, "memory.stat": "anon 1000\nfile 5000"},
        {
            "membership": "0::/job/step",
            "job/step/memory.max": "max",
            "job/memory.max": GB,
            "job/memory.stat": "anon 1000",
        },
        {
            "membership": "4:memory:/docker/1",
            "memory/memory.limit_in_bytes": GB,
            "memory/memory.stat": "total_rss 1000",
        },
    ],
)
def test_a_control_groups_limit_counts(tmp_path, files):
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    assert (memory.total_memory(), memory.free_memory()) == (GB, GB - 1000)


@pytest.mark.parametrize("job", [{"MEM_PER_NODE": 1024}, {"MEM_PER_CPU": 256, "CPUS_ON_NODE": 4}])
def test_a_slurm_jobs_limit_counts(monkeypatch, job):
    for name, value in job.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    assert memory.free_memory() < memory.total_memory() == GB
