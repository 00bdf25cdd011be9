"""napari's way out: File > Save, on the source scan's own grid."""

from __future__ import annotations

from typing import Any


def write_labels(path: str, data: Any, attributes: dict[str, Any]) -> list[str]:
    from pathlib import Path

    from .. import export
    from ..core.formats import IMAGE_SUFFIXES, suffix_of
    from .layers import layer_findings
    from .links import scan_under

    if suffix_of(Path(path)) in IMAGE_SUFFIXES:
        export.write_labels(data, scan_under(data.shape, attributes), path)
    else:
        export.write(layer_findings(data, attributes), path)
    return [path]


def write_image(path: str, data: Any, attributes: dict[str, Any]) -> list[str]:
    from dataclasses import replace

    import numpy as np

    from ..export import write
    from .links import scan_under

    write(replace(scan_under(data.shape, attributes), array=np.asarray(data)), path)
    return [path]
