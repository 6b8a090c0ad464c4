"""What the terminal shows of a sweep. Results go to stdout, and all else to stderr."""

import shlex
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from mlplab.analysis.comparison import Comparison, StoredRun, compare
from mlplab.analysis.comparison_table import as_text
from mlplab.errors import UserError
from mlplab.interrupts import Interrupted
from mlplab.runs.folder import RunFolder
from mlplab.summary import shown
from mlplab.sweeps.engine import Halted

MAX_ROWS = 15


def note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


@contextmanager
def progress_bar(title: str, total: int) -> Iterator[Callable[..., None]]:
    """Yield `show(done, partly_done, remark)`. No thread draws it, because this process forks."""
    console = Console(stderr=True)
    columns = TextColumn("{task.description}"), BarColumn(), TimeElapsedColumn(), TextColumn("{task.fields[remark]}")
    bar = Progress(
        *columns,
        console=console,
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
        disable=not console.is_terminal,
    )
    task = bar.add_task(title, total=total, remark="")

    def show(done: int, partly_done: float, remark: str = "") -> None:
        description = f"{title} {done:,}/{total:,}"
        bar.update(task, completed=done + partly_done, description=description, remark=remark, refresh=True)

    with bar:
        yield show


@contextmanager
def restart_hint(folder: RunFolder) -> Iterator[None]:
    advice = f"To continue, repeat the command with hydra.sweep.dir={shlex.quote(shown(folder))}"
    try:
        yield
    except Interrupted:
        if folder.path.exists():
            note(f"Interrupted. {advice}")
        raise
    except Halted as error:
        raise UserError(f"{error}\n{advice}") from error


def print_results(runs: Sequence[StoredRun], folder: RunFolder) -> Comparison:
    comparison = compare(runs, folder.path)
    print(as_text(comparison, max_rows=MAX_ROWS))
    print(f"\nSweep folder: {shown(folder)}", flush=True)
    return comparison
