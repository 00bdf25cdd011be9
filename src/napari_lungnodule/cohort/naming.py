"""Which output folder belongs to which scan."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from hashlib import sha256
from itertools import takewhile
from os.path import lexists
from pathlib import Path

from ..core.formats import IMAGE_SUFFIXES, stem_of
from ..datasets.paired import patient_in
from ..io.batch_folder import Entry
from .sources import Source

_LONGEST = 80
_SAYS_NOTHING = re.compile(r"ct|image|img|imaging|scan|volume|data", re.IGNORECASE)
_RESERVED_ON_WINDOWS = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)


def short_digest(*values: object) -> str:
    return sha256(ascii(values).encode()).hexdigest()[:16]


def entries_for(
    sources: Sequence[Source], sizes: Sequence[str], root: Path, earlier: Sequence[Entry], on_disk: Iterable[str]
) -> list[Entry]:
    """One entry per source, in order, and then the earlier ones that are no longer in the input.

    A scan keeps its name when others come and go, and when the whole input moves. No name is ever given twice, so
    corrections cannot end up beside another scan.
    """
    unclaimed = {(entry.source, entry.part): entry for entry in earlier}
    own = [unclaimed.pop((str(source.path), source.part), None) for source in sources]
    moved = {(one.key, one.part, one.size): one for one in unclaimed.values() if not lexists(one.source)}
    taken = {name.casefold() for name in (*on_disk, *(entry.name for entry in earlier))}
    places = [_place(source.path, root) for source in sources]
    entries = []
    for source, size, place, known, wish in zip(sources, sizes, places, own, _wishes(sources, places), strict=True):
        key = "/".join(place)
        known = known or moved.pop((key, source.part, size), None)
        name = known.name if known else _free(_portable(wish), source, taken)
        taken.add(name.casefold())
        path, truth = str(source.path), str(source.truth) if source.truth else None
        entry = Entry(name=name, key=key, source=path, series=source.series, truth=truth, part=source.part, size=size)
        entries.append(entry)
    names = {entry.name for entry in entries}
    return entries + [entry.model_copy(update={"listed": False}) for entry in earlier if entry.name not in names]


def _place(path: Path, root: Path) -> tuple[str, ...]:
    parts = path.parts
    return (parts[len(root.parts) :] if parts[: len(root.parts)] == root.parts else parts[1:]) or (path.name,)


def _wishes(sources: Sequence[Source], places: list[tuple[str, ...]]) -> list[str]:
    """For each scan the first that sets it apart: the list's name, a public ID, its file's name, or its folders'."""
    shared = len(list(takewhile(lambda level: len(set(level)) == 1, zip(*places, strict=False))))
    options = []
    for source, place in zip(sources, places, strict=True):
        is_image = place[-1].lower().endswith((*IMAGE_SUFFIXES, ".zip"))
        parts = [*place[:-1], stem_of(source.path) if is_image else place[-1]]
        tells = is_image and not _SAYS_NOTHING.fullmatch(parts[-1])
        first = min(shared, len(parts) - 1) if len(places) > 1 else max(len(parts) - 3, 0)
        folders = ["_".join(parts[first:stop]) for stop in range(first + 1, len(parts) + 1)]
        options.append(
            list(dict.fromkeys(filter(None, [patient_in("/".join(parts)), parts[-1] if tells else "", *folders])))
        )
    counts = Counter(option for each in options for option in each)
    return [
        source.name or next((option for option in each if counts[option] == 1), each[-1])
        for source, each in zip(sources, options, strict=True)
    ]


def _portable(wish: str) -> str:
    name = re.sub(r"[^\w.-]+", "_", wish).encode()[-_LONGEST:].decode(errors="ignore").strip("._-") or "scan"
    return f"scan_{name}" if _RESERVED_ON_WINDOWS.fullmatch(name) else name


def _free(name: str, source: Source, taken: set[str]) -> str:
    free = name
    while free.casefold() in taken:
        free = f"{name}-{short_digest(free, str(source.path), source.part)[:6]}"
    return free
