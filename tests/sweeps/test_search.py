import os
import shlex
import signal
from functools import partial

import optuna
from harness import mlplab, record, train
from mishaps import fill_disk_at_write, heed_permissions, read_only
from sweeping import QUICK, config, contents, records, start, statuses, sweep

SEARCH = ("search=optuna", *QUICK)


def trials(folder):
    return optuna.load_study(study_name="search", storage=f"sqlite:///{folder}/search.db").trials


def test_killed_search_goes_on_prunes_and_names_a_command_that_repeats_the_best(tmp_path):
    folder = tmp_path / "search"
    overrides = (*SEARCH, "optimizer.lr=tag(log, interval(0.00001, 0.3))", "model.activation=relu,tanh,bogus")
    overrides += ("search.trials=18", "hydra.launcher.cores=1")
    command = start(folder, *overrides)
    command.wait_until(lambda: len(list(folder.glob("*/config.yaml"))) >= 3)
    os.kill(command.pid, signal.SIGKILL)
    command.wait()
    first = min(folder.glob("*/model")).parent
    before = {file: content for file, content in contents(folder).items() if file.is_relative_to(first)}

    result = sweep(folder, *overrides).ok()
    assert before.items() <= contents(folder).items()
    states = {"finished": "COMPLETE", "pruned": "PRUNED", "failed": "FAIL"}
    assert [trial.state.name for trial in trials(folder)] == [states[status] for status in statuses(folder)]
    assert len(statuses(folder)) == 18
    assert set(statuses(folder)) == set(states)
    for trial, own in zip(trials(folder), records(folder), strict=True):
        assert trial.value == own["val"].get("accuracy") or own["status"] == "pruned"
        assert own["status"] != "pruned" or (own["epochs"] < 4 and not own["test"])

    best = max(records(folder), key=lambda own: (own["val"].get("accuracy", 0), -own["val"].get("log_loss", 0)))
    again = train(tmp_path / "again", *shlex.split(result.out.splitlines()[-1])[2:])
    assert (again["val"], again["test"]) == (best["val"], best["test"])
    pruned = folder / str(statuses(folder).index("pruned"))
    mlplab("train", f"resume={pruned}", "report=false").ok()
    assert record(pruned)["epochs"] == 4
    sweep(folder, *overrides, "model.hidden=5").refused("other settings or data")


def test_default_space_starts_from_the_recipe_and_spares_what_was_typed(tmp_path):
    folder = tmp_path / "what? 100%"
    result = sweep(folder, *SEARCH, "dataset=linear", "model.hidden=5", "search.trials=3").ok()
    configs = [config(folder / name) for name in "012"]
    assert [own["model"]["hidden"] for own in configs] == [5, 5, 5]
    assert len({own["optimizer"]["lr"] for own in configs}) == 3
    assert f"best run is {min('012', key=lambda name: record(folder / name)['val']['rmse'])}." in result.out
    assert (folder / "search.db").exists()


def test_a_full_disk_costs_no_trial_and_the_folder_stays_the_searchs_own(tmp_path):
    overrides = (*SEARCH, "search.trials=2", "hydra.launcher.cores=1")
    sweep(tmp_path, *overrides, before=partial(fill_disk_at_write, tmp_path / "1", 5)).refused("No space", "repeat")
    with read_only(tmp_path / "search.db"):
        sweep(tmp_path, *overrides, before=heed_permissions).refused("search.db cannot be written")
    sweep(tmp_path, *overrides).ok()
    assert [trial.state.name for trial in trials(tmp_path)] == ["COMPLETE"] * 2

    before = contents(tmp_path)
    sweep(tmp_path, *QUICK, "seed=0,1").refused("holds a search")
    mlplab("train", *QUICK, f"hydra.run.dir={tmp_path}").refused("holds a sweep")
    for size in (100, 0):
        os.truncate(tmp_path / "search.db", size)
        sweep(tmp_path, *overrides).refused("search.db is damaged", "mlplab compare")
    assert contents(tmp_path) == before


def test_the_command_for_the_best_run_finds_every_config_folder(tmp_path):
    for place, group, text in (("a", "model", "mlp\nhidden: 3"), ("b", "optimizer", "adam\nlr: 0.02")):
        (tmp_path / place / group).mkdir(parents=True)
        (tmp_path / place / group / "own.yaml").write_text(f"defaults:\n  - {text}\n")
    places = f"hydra.searchpath=[file://{tmp_path}/b]", f"--config-dir={tmp_path}/a"
    own = "model=own", "optimizer=own", "model.dropout=interval(0,0.1)", "search.trials=1"
    result = sweep(tmp_path / "search", *SEARCH, *own, *places).ok()
    again = train(tmp_path / "again", *shlex.split(result.out.splitlines()[-1])[2:])
    assert again["val"] == record(tmp_path / "search/0")["val"]


def test_time_budget_ends_the_search(tmp_path):
    sweep(tmp_path, *SEARCH, "search.trials=1000", "search.minutes=0.0001", "hydra.launcher.cores=1").ok()
    assert statuses(tmp_path) == ["finished"]


def test_search_without_multirun_is_refused(tmp_path):
    mlplab("train", *SEARCH, cwd=tmp_path).refused("Add -m")
