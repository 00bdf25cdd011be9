import os
import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")

PACKED_DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def real_data(tmp_path_factory):
    """The unpacked real CT data: $LUNGNODULE_TEST_DATA, else ../shared/data unpacked for this run."""
    if unpacked := os.environ.get("LUNGNODULE_TEST_DATA"):
        return Path(unpacked)
    if not (PACKED_DATA / "unpack").exists() or not shutil.which("bash"):
        pytest.skip("needs the real CT data in ../shared/data")
    folder = tmp_path_factory.mktemp("real-data")
    subprocess.run(["bash", PACKED_DATA / "unpack", folder, "scan", "reference", "crops-test"], check=True)
    return folder


@pytest.fixture(scope="session")
def lidc_folder(real_data):
    return real_data / "scans" / "LIDC-IDRI-0003"


@pytest.fixture(scope="session")
def lidc_scan(lidc_folder):
    from napari_lungnodule import read_scan

    return read_scan(lidc_folder)


@pytest.fixture(scope="session")
def lidc_truth(lidc_folder, lidc_scan):
    from napari_lungnodule import read_truth

    return read_truth(lidc_folder / "072.xml", lidc_scan)
