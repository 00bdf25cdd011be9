import pytest

from napari_lungnodule.core.geometry import Geometry
from napari_lungnodule.core.volume import Source, Volume
from napari_lungnodule.sample.phantom import make_phantom


@pytest.fixture(scope="session")
def as_scan():
    def build(array, spacing=(4, 2, 2)):
        geometry = Geometry.from_axes(array.shape, spacing)
        return Volume(array, geometry, Source(geometry))

    return build


@pytest.fixture(scope="session")
def phantom():
    return make_phantom(small=True)


@pytest.fixture(scope="session")
def chest(phantom, as_scan):
    return as_scan(phantom.hu)
