"""Sweeps on a real Ray instance and through submitit's local executor."""

import ipaddress
from contextlib import suppress

import psutil
from sweeping import QUICK, alive, records, start, statuses, sweep


def test_ray_trains_stacks_and_keeps_to_loopback(tmp_path):
    overrides = (*QUICK, "optimizer.lr=0.01,0.1,1e9", "hydra/launcher=ray", "hydra.launcher.cores=1")
    command = start(tmp_path / "sweep", *overrides, env={"HOME": tmp_path})
    command.wait_until((tmp_path / "sweep" / "0").exists)
    processes, addresses, scripts = psutil.Process(command.pid).children(recursive=True), set(), set()
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            scripts.update(process.cmdline()[:3])
            addresses.update(end.ip for link in process.net_connections() for end in (link.laddr, link.raddr) if end)
    result = command.wait()

    assert (result.code, statuses(tmp_path / "sweep")) == (1, ["finished", "finished", "diverged"]), result.err
    assert records(tmp_path / "sweep")[0]["execution"]["runs_in_stack"] == 2
    assert any(script.endswith("raylet") for script in scripts)
    assert not any(script.endswith("dashboard.py") for script in scripts)
    assert addresses
    assert all(ipaddress.ip_address(address.removeprefix("::ffff:")).is_loopback for address in addresses)
    psutil.wait_procs(processes, timeout=2)
    assert not alive(processes)


def test_submitit_runs_each_job_and_reports_a_failed_one(tmp_path):
    result = sweep(tmp_path, *QUICK, "optimizer.lr=0.01,-1", "hydra/launcher=submitit_local")
    assert (result.code, statuses(tmp_path)) == (1, ["finished", "failed"]), result.err
    assert "ranked by validation accuracy" in result.out
