"""Train a model, or a sweep of them with -m."""


def main(arguments: list[str]) -> int:
    from mlplab.entry import run_hydra

    return run_hydra(arguments)
