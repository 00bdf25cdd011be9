"""Learning curves as a picture."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from .loop import History


def write_curves(history: History, metric: str, title: str, path: Path) -> None:
    figure = Figure((8, 3), dpi=90, layout="constrained")
    figure.suptitle(title, parse_math=False)
    losses, scores = figure.subplots(1, 2, sharex=True)
    parts = np.array_split(np.arange(len(history.losses)), min(100, len(history.losses)))
    losses.plot([part[-1] + 1 for part in parts], [np.take(history.losses, part).mean() for part in parts])
    losses.set(xlabel="step", ylabel="training loss")
    scores.plot(list(history.scores), list(history.scores.values()), "o-", color="tab:orange")
    scores.set(xlabel="step", ylabel=f"validation {metric}")
    figure.savefig(path)
