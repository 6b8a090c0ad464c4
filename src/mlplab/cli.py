"""The `mlplab` command. Each module of `mlplab.commands` is a verb with a `main(arguments) -> exit code`."""

import gc
import io
import os
import pkgutil
import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any, NoReturn, TextIO

from mlplab import commands
from mlplab.errors import UserError, describe, suggest
from mlplab.interrupts import Interrupted, raising_interrupts


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    # Importing torch and Lightning makes millions of lasting objects, which the collector need not go over.
    gc.set_threshold(200_000)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a pipe's encoding may lack a column name's letters
    for stream in filter(None, (sys.stdout, sys.stderr)):
        for method in ("write", "flush"):
            setattr(stream, method, _outlasting(stream, getattr(stream, method)))
    try:
        with raising_interrupts():
            code = _dispatch(list(sys.argv[1:] if arguments is None else arguments))
            sys.stdout.flush()
    except Interrupted as stop:
        code = stop.exit_code
    except BrokenPipeError:  # from predictions, which are written as bytes: their reader has seen enough
        _discard(sys.stdout)
        code = 1
    except (UserError, OSError) as error:
        print(f"Error: {describe(error)}", file=sys.stderr)
        code = 1
        try:
            sys.stdout.flush()
        except OSError:  # a full disk, which Python would report again as it exits
            _discard(sys.stdout)
    gc.freeze()
    sys.exit(code)


def _outlasting(stream: TextIO, method: Callable[..., Any]) -> Callable[..., Any]:
    """Make a stream's method outlast its reader, such as `head`, so that a run still ends with its files written."""

    def call(*arguments: Any) -> Any:
        try:
            return method(*arguments)
        except BrokenPipeError:
            _discard(stream)
            return method(*arguments)

    return call


def _discard(stream: TextIO) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _dispatch(arguments: list[str]) -> int:
    verbs = [module.name for module in pkgutil.iter_modules(commands.__path__) if not module.name.startswith("_")]
    verb, *rest = arguments or ["--help"]
    if verb == "--version":
        from importlib.metadata import version

        print("mlplab", version("mlplab"))
    elif verb in ("-h", "--help"):
        print("usage: mlplab COMMAND [--help] ...\n")
        for name in verbs:
            print(f"  {name:<10}{(import_module(f'mlplab.commands.{name}').__doc__ or '').splitlines()[0]}")
    elif verb in verbs:
        return import_module(f"mlplab.commands.{verb}").main(rest)
    else:
        raise UserError(f"There is no command {verb}. {suggest(verb, verbs)}")
    return 0
