"""The `mlplab` command. Each module of `mlplab.commands` is a verb with a `main(arguments) -> exit code`."""

import gc
import io
import os
import pkgutil
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from mlplab import commands
from mlplab.errors import UserError, describe, suggest
from mlplab.interrupts import Interrupted, raising_interrupts


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    # Importing torch and Lightning makes millions of lasting objects, which the collector need not go over.
    gc.set_threshold(200_000)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a pipe's encoding may lack a column name's letters
    try:
        with raising_interrupts():
            code = _dispatch(list(sys.argv[1:] if arguments is None else arguments))
            sys.stdout.flush()
    except Interrupted as stop:
        code = stop.exit_code
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        code = 1
    except (UserError, OSError) as error:
        print(f"Error: {describe(error)}", file=sys.stderr)
        code = 1
    gc.freeze()
    sys.exit(code)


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
