"""What the commands print for people. Users' text is shown as it is, never read as markup."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from rich.console import Console


def say(line: str = "") -> None:
    """One line of results."""
    click.echo(_printable(line))


def note(line: str) -> None:
    """One line of progress or warning."""
    click.echo(_printable(line), err=True)


def show_table(headers: Sequence[str], rows: Iterable[Sequence[object]], *, labels: int = 1) -> None:
    """A table whose first `labels` columns hold words, and the rest numbers."""
    from rich import box
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, header in enumerate(headers):
        table.add_column(Text(header), justify="left" if index < labels else "right", overflow="fold")
    for row in rows:
        table.add_row(*(Text("" if cell is None else _printable(str(cell))) for cell in row))
    _console().print(table)
    say()


@contextmanager
def progress_bar() -> Iterator[Callable[[str, float], None]]:
    """Gives a function that takes the current step, and the share of it that is done. Only a terminal shows the bar."""
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    screen = _console(stderr=True)
    with Progress(*columns, console=screen, transient=True, disable=not screen.is_terminal) as bar:
        task = bar.add_task("", total=1)
        yield lambda step, done: bar.update(task, description=step, completed=min(done, 0.999))


def percent(share: float | None, digits: int = 1) -> str:
    """A share such as 0.052 as "5.2%"."""
    return "-" if share is None else f"{100 * share:.{digits}f}%"


def _console(*, stderr: bool = False) -> "Console":
    """Standard output for results, or standard error for progress. A pipe gets lines that are not cut to a width."""
    from rich.console import Console

    terminal = Console(stderr=stderr).is_terminal
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, width=None if terminal else 200)


def _printable(text: str) -> str:
    """Control characters in a log must not drive the terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
