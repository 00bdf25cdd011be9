"""Where samples are kept."""

from pathlib import Path

from platformdirs import user_cache_path

PHANTOM, LIDC_CASE = "synthetic-chest", "LIDC-IDRI-0003"
READINGS_FILE = "readings.xml"


def cache_folder() -> Path:
    return user_cache_path("napari-lungnodule", appauthor=False) / "samples"


def is_whole(folder: Path, slices: int) -> bool:
    """Samples are written whole, but cache cleaners remove single files."""
    return (folder / READINGS_FILE).is_file() and sum(1 for _ in folder.glob("*.dcm")) >= slices
