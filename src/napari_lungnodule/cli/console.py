"""What commands print. Text is never read as markup, as it may come from a user's files."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from ..core.progress import Progress

_LOG_SECONDS = 30


def printable(text: object) -> str:
    """Without the control characters through which a file's name or header could steer a terminal."""
    return "".join(letter if letter.isprintable() or letter == "\n" else "?" for letter in str(text))


def say(text: str, *, error: bool = False) -> None:
    stream = sys.stderr if error else sys.stdout
    encoding = stream.encoding or "utf-8"
    print(printable(text).encode(encoding, "replace").decode(encoding), file=stream, flush=True)


def show_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    cells = [list(headings), *([printable(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        say("  ".join(map(str.ljust, row, widths)).rstrip())


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """A bar on a terminal. In a log, a line now and then."""
    if not sys.stderr.isatty():
        last = time.monotonic()

        def log(fraction: float, step: str) -> None:
            nonlocal last
            if time.monotonic() - last > _LOG_SECONDS:
                last = time.monotonic()
                say(f"{fraction:4.0%} {step}", error=True)

        yield log
        return

    from rich import progress as rich
    from rich.console import Console

    columns = rich.BarColumn(), rich.TaskProgressColumn(), rich.TimeElapsedColumn()
    with rich.Progress(
        *columns, rich.TextColumn("{task.description}", markup=False), console=Console(stderr=True), transient=True
    ) as bar:
        task = bar.add_task("Starting", total=1)
        yield lambda fraction, step: bar.update(task, completed=fraction, description=printable(step))
