"""How long jobs report progress, and how they are stopped."""

from collections.abc import Callable

Progress = Callable[[float, str], None]
"""Called often with the fraction done and the step's name. It cancels the job by raising `Cancelled`."""


def silent(fraction: float, step: str) -> None:
    """The progress of a job that nobody watches."""


def part(progress: Progress, start: float, stop: float) -> Progress:
    """Progress for a step that fills `start` to `stop` of a larger job."""
    return lambda fraction, step: progress(start + fraction * (stop - start), step)
