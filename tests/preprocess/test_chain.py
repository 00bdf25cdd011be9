import subprocess
import sys

import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage

import napari_lungnodule as ln
from napari_lungnodule.cli import main
from napari_lungnodule.preprocess import filters, morphology, steps
from napari_lungnodule.preprocess.chain import preprocess, preview
from napari_lungnodule.preprocess.steps import PRESETS, STEPS, chain_of

NOISE = np.random.default_rng(0).normal(0, 20, (3, 30, 40)).astype(np.float32)
EDGE = NOISE + np.where(np.arange(40) < 20, -900, 40).astype(np.float32)


@pytest.mark.parametrize("radius", [1, 2])
def test_median_matches_scipy(radius):
    size = 2 * radius + 1
    assert np.array_equal(filters.median(NOISE, radius), ndimage.median_filter(NOISE, (1, size, size), mode="nearest"))


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_torch_gives_what_numpy_does(device):
    import torch

    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
    gpu, edge = torch.device(device), np.full((3, 1, 1), 80, np.float32)
    for radius in (1, 2):
        assert np.array_equal(filters.median(EDGE, radius, gpu), filters.median(EDGE, radius))
    assert np.allclose(filters.diffuse(EDGE, 5, edge, gpu), filters.diffuse(EDGE, 5, edge), atol=0.01)


def test_diffusion_smooths_noise_and_keeps_the_edge(as_scan):
    smooth = preprocess(as_scan(EDGE), [steps.Diffusion()]).array
    assert smooth[..., :15].std() < 7
    assert (smooth[..., 20] - smooth[..., 19]).mean() > 890
    assert smooth.mean() == pytest.approx(EDGE.mean(), abs=0.01)


def test_settings_stay_in_hu_after_rescaling(as_scan):
    scaled = preprocess(as_scan(EDGE), [steps.Window(-1000, 1000, to_unit=True), steps.Diffusion()]).array
    assert np.allclose(scaled * 2000 - 1000, preprocess(as_scan(EDGE), [steps.Diffusion()]).array, atol=0.01)


def test_standardising_copes_with_a_blank_slice(as_scan):
    result = preprocess(as_scan(np.stack([EDGE[0], np.full((30, 40), -1024)])), [steps.Standardise()]).array
    assert np.allclose([result.mean(axis=(1, 2)), result.std(axis=(1, 2))], [[0, 0], [1, 0]], atol=1e-5)


def test_kmeans_is_not_misled_by_metal(as_scan):
    hu = EDGE.copy()
    hu[:, :2, -2:] = 30_000
    assert np.array_equal(preprocess(as_scan(hu), [steps.KMeans()]).array, EDGE < -400)


def test_an_opening_removes_specks_from_a_mask_or_an_image(as_scan):
    hu = EDGE.copy()
    hu[:, 10, 30], hu[:, 10, 10] = -900, 40
    assert not preprocess(as_scan(hu), [steps.KMeans(), steps.Morphology()]).array[:, 10, 30].any()
    assert preprocess(as_scan(hu), [steps.Morphology()]).array[:, 10, 10].max() < -800


def test_dilation_is_near_a_ball_in_millimetres():
    point = np.zeros((21, 41, 41), bool)
    point[10, 20, 20] = True
    distance = ndimage.distance_transform_edt(~point, (2, 1, 1))
    grown = morphology.dilate(point, 12, (2, 1, 1))
    assert np.ptp(np.argwhere(grown), axis=0).tolist() == [12, 24, 24]
    assert grown[distance <= 10].all()
    assert not grown[distance > 17].any()


def test_bit_planes(as_scan):
    ramp = as_scan(np.arange(256).reshape(1, 16, 16))
    for lowest, highest, bits in [(7, 7, 0b10000000), (4, 7, 0b11110000), (1, 2, 0b110)]:
        chain = [steps.BitPlanes(lowest, highest), steps.Window(0, 255, to_unit=True)]
        assert np.array_equal(preprocess(ramp, chain).array, ramp.array & bits)


@pytest.mark.parametrize("step", [steps.Resample(1.3, 1.5), steps.Resample(5, 9), steps.Resample(0, 3)])
def test_resampling_leaves_things_where_they_were(as_scan, step):
    z, y, x = np.ogrid[:20, :40, :40]
    scan = as_scan(1000 * np.exp(-(((z - 9) * 2) ** 2 + (y - 17) ** 2 + (x - 22) ** 2) / 30))
    result = preprocess(scan, [step])
    assert result.geometry.spacing == pytest.approx((step.slice_mm, step.pixel_mm or 2, step.pixel_mm or 2))
    centre = result.geometry.point_at(ndimage.center_of_mass(result.array))
    assert centre == pytest.approx(scan.geometry.point_at((9, 17, 22)), abs=0.15)


@pytest.mark.parametrize("preset", PRESETS)
def test_the_preview_is_a_slice_of_the_result(chest, preset):
    before = chest.array.copy()
    result = preprocess(chest, PRESETS[preset]).array
    for index in (0, 30, 67):
        assert np.allclose(preview(chest, PRESETS[preset], index)[0][0], result[index], atol=1e-5)
    assert np.array_equal(chest.array, before)


@pytest.mark.parametrize("first", [[], [steps.KMeans()]])
def test_the_lung_region_keeps_nodules_and_blanks_the_rest(chest, first):
    result = preprocess(chest, [*first, steps.LungRegion()]).array
    nodule, heart, back = (18, 86, 116), (42, 68, 87), (30, 128, 60)
    assert result[nodule] == chest.array[nodule] > -100
    assert result[heart] == result[back] == -1000


def test_every_step_runs_with_every_other(chest):
    assert preview(chest, [kind() for kind in STEPS.values()], 30)[0].any()


def test_tuning_a_preset():
    chain = chain_of("mcat-net", ["median:radius=2", "window: high=600, to_unit=true"], ["lungs"])
    assert chain == [steps.Window(-1100, 600, True), steps.Median(2), steps.BitPlanes()]
    assert chain_of(None, map(str, chain)) == chain


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("blur", "not a step"),
        ("median:size=3", "radius"),
        ("median:radius=1.5", "whole number"),
        ("median:radius=90", "between 1 and 4"),
        ("morphology:erode_mm=nan", "between"),
        ("window:low=500", "below high"),
        ("resample:pixel_mm=0.001", "larger spacing"),
    ],
)
def test_bad_settings_are_explained(chest, text, cause):
    with pytest.raises(ln.LungNoduleError, match=cause):
        preprocess(chest, chain_of(None, [text]))


@pytest.mark.parametrize("extra", [[], ["--step", "resample:pixel_mm=3,slice_mm=0"]])
def test_the_command_keeps_a_flipped_scans_place(chest, tmp_path, extra):
    source, output = tmp_path / "ct.mha", tmp_path / "out.nii"
    image = sitk.GetImageFromArray(chest.array[20:30, 5:155, 5:155])
    image.SetSpacing((2, 2, 4))
    image.SetDirection((-1, 0, 0, 0, -1, 0, 0, 0, 1))
    sitk.WriteImage(image, source)
    with pytest.raises(SystemExit, match="0"):
        main(["preprocess", str(source), "-o", str(output), "--step", "window:low=-900,high=100", *extra])
    written = sitk.ReadImage(output)
    assert written.GetDirection() == image.GetDirection()
    expected = sitk.GetArrayFromImage(sitk.Resample(image, written)).clip(-900, 100)
    assert np.abs(sitk.GetArrayFromImage(written) - expected).mean() <= (10 if extra else 0.1)


def test_the_cpu_path_loads_no_torch():
    script = "import sys, napari_lungnodule.preprocess.chain; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
