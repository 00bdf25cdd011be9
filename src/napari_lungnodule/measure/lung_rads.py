"""A suggested Lung-RADS v2022 category for a baseline screening scan."""

from __future__ import annotations

from dataclasses import dataclass

from ..core.findings import Findings, Nodule, NoduleType
from .appearance import rating_of
from .sizes import Measurements, measure

NEXT_STEP = {
    "1": "CT in 12 months",
    "2": "CT in 12 months",
    "3": "CT in 6 months",
    "4A": "CT in 3 months",
    "4B": "Diagnostic work-up",
    "4X": "Diagnostic work-up",
}
"""The categories, from the lowest to the highest."""

# LIDC's codes. Its "laminated" is Lung-RADS's concentric, and its "solid" is complete.
_BENIGN_CALCIFICATION = {1: "popcorn", 2: "concentric", 3: "complete", 5: "central"}
_FAT = 3
_CALCIUM_HU = 200
_SPICULATED = 3.5


@dataclass(frozen=True)
class Category:
    name: str
    rule: str
    """The rule that gave it, as a short sentence."""
    label: int | None = None
    """The nodule that it comes from."""

    @property
    def next_step(self) -> str:
        return NEXT_STEP[self.name]

    @property
    def rank(self) -> int:
        return list(NEXT_STEP).index(self.name)


def scan_category(findings: Findings) -> Category:
    """The category of the highest nodule that is shown, and of the largest among equals."""
    by_size = sorted(findings.shown().nodules, key=lambda nodule: -nodule.mask.count)
    categories = (nodule_category(nodule, findings) for nodule in by_size)
    return max(categories, key=lambda category: category.rank, default=Category("1", "No nodule"))


def nodule_category(nodule: Nodule, findings: Findings) -> Category:
    sizes = measure(nodule, findings)
    if benign := _benign_content(nodule, sizes):
        return Category("1", benign, nodule.label)
    name, rule = by_size(sizes.type, sizes.mean_diameter_mm, sizes.core_mm)
    if name != "2" and _is_like_a_lymph_node(nodule, sizes):
        name, rule = "2", f"Smooth, solid, oval and on the pleura, {sizes.mean_diameter_mm:.1f} mm (under 10)"
    elif name != "2" and _rating(nodule, "spiculation", 1) >= _SPICULATED:
        name, rule = "4X", f"{rule}, and spiculated"
    return Category(name, rule, nodule.label)


def by_size(kind: NoduleType, diameter_mm: float, core_mm: float = 0) -> tuple[str, str]:
    """The category and rule that type and mean diameters alone give."""
    whole = f"{kind.capitalize()}, {diameter_mm:.1f} mm"
    if kind is NoduleType.SOLID:
        return _band(whole, diameter_mm, {"2": 6, "3": 8, "4A": 15}, "4B")
    if kind is NoduleType.NON_SOLID:
        return _band(whole, diameter_mm, {"2": 30}, "3")
    if round(diameter_mm, 1) < 6:
        return "2", f"{whole} (under 6)"
    return _band(f"{whole}, with a solid core of {core_mm:.1f} mm", core_mm, {"3": 6, "4A": 8}, "4B")


def _band(subject: str, mm: float, upper_bounds: dict[str, int], above: str) -> tuple[str, str]:
    lower = 0
    for name, upper in upper_bounds.items():
        if round(mm, 1) < upper:
            return name, f"{subject} ({lower} to under {upper})" if lower else f"{subject} (under {upper})"
        lower = upper
    return above, f"{subject} ({lower} or more)"


def _rating(nodule: Nodule, name: str, default: float) -> float:
    rated = rating_of(nodule, name)
    return rated[0] if rated else default


def _benign_content(nodule: Nodule, sizes: Measurements) -> str | None:
    structure, calcification = rating_of(nodule, "internalStructure"), rating_of(nodule, "calcification")
    if structure and structure[0] == _FAT and structure[1] != "model":
        return "Contains fat"
    if not calcification or calcification[0] not in _BENIGN_CALCIFICATION:
        return None
    # A model's word alone may not clear a nodule: the scan must show calcium too.
    if calcification[1] == "model" and (sizes.max_hu < _CALCIUM_HU or _rating(nodule, "malignancy", 1) > 3):
        return None
    return f"Benign calcification ({_BENIGN_CALCIFICATION[int(calcification[0])]})"


def _is_like_a_lymph_node(nodule: Nodule, sizes: Measurements) -> bool:
    if sizes.type is not NoduleType.SOLID or not sizes.on_pleura or sizes.mean_diameter_mm >= 10:
        return False
    is_smooth = _rating(nodule, "margin", 1) >= 4 and all(
        _rating(nodule, name, 5) < 2 for name in ("spiculation", "lobulation")
    )
    return is_smooth and sizes.axes.long_mm >= 1.25 * sizes.axes.short_mm
