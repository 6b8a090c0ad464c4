"""The objects that a command line builds, for tests that look inside them."""

from mlplab.config.composing import CommandLine
from mlplab.training.build import build_module
from mlplab.training.datamodules import build_datamodule


def data_of(*overrides):
    return build_datamodule(CommandLine(overrides).compose().dataset)


def module_and_data(*overrides):
    config, data = CommandLine(overrides).compose(), data_of(*overrides)
    return build_module([config], [data]), data
