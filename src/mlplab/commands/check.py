"""Check the data, the network and the loss before a long run."""

import argparse
from pathlib import Path

from mlplab.errors import UserError


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser("mlplab check", description=__doc__)
    parser.add_argument("overrides", nargs="*", help="as for mlplab train, such as dataset=mnist model.hidden=256")
    parser.add_argument("--config-dir", "-cd", type=Path, action="append", default=[], help="a folder of your configs")
    options = parser.parse_intermixed_args(arguments)

    from mlplab.config.arguments import hydra_overrides
    from mlplab.config.composing import CommandLine, refuse_shadowed

    command_line = CommandLine(
        tuple(hydra_overrides(options.overrides)), tuple(str(path.absolute()) for path in options.config_dir)
    )
    refuse_shadowed(command_line.config_dirs)
    config = command_line.compose()
    if config.resume is not None:
        raise UserError("mlplab check looks at a run before it starts. Give its settings instead of resume.")

    import torch

    from mlplab.analysis.preflight import preflight
    from mlplab.training.build import build_module, infer_config

    config, data = infer_config(config, command_line)
    module, failed = build_module([config], [data]), False
    torch.set_num_threads(1)  # the batches are tiny
    for check in preflight(module, data):
        cure = "" if check.passed else f"\n      {check.cure}"
        print(f"{'pass' if check.passed else 'FAIL'}  {check.name}\n      {check.detail}{cure}", flush=True)
        failed |= not check.passed
    return int(failed)
