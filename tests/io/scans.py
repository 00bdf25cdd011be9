"""Small scans for the tests of readers and writers."""

import numpy as np
import SimpleITK as sitk
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.encaps import encapsulate

from napari_lungnodule.core.findings import Findings, Nodule
from napari_lungnodule.core.mask import Mask

AXIAL = (1, 0, 0, 0, 1, 0)
MARK_HU = 1500
NODULE = np.s_[3:6, 6:11, 5:9]


def chest(shape=(10, 22, 25), seed=0):
    """Noisy lung in noisy tissue, with a nodule off the centre."""
    values = np.random.default_rng(seed).integers(0, 60, shape).astype(np.int16)
    values[:, 2:-2, 2:-2] -= 900
    values[NODULE] += 900
    return values


def slices(values=None, heights=None, orientation=AXIAL, spacing=(0.8, 0.7), origin=(-10, -20, -100), **tags):
    """One CT dataset for each plane, `heights` mm along the normal, or along z where the gantry is tilted."""
    values = chest() if values is None else values
    heights = np.arange(len(values)) * 2.5 if heights is None else heights
    along = (0, 0, 1) if "GantryDetectorTilt" in tags else np.cross(orientation[:3], orientation[3:])
    shared = {
        "SOPClassUID": uid.CTImageStorage,
        "Modality": "CT",
        "ImageType": ["ORIGINAL", "PRIMARY", "AXIAL"],
        "PatientName": "Secret^Jane",
        "PatientID": "SECRET-77",
        "PatientAddress": "1 Secret Street",
        "StudyInstanceUID": "1.2.3",
        "SeriesInstanceUID": uid.generate_uid(),
        "FrameOfReferenceUID": uid.generate_uid(),
        "ImageOrientationPatient": [round(float(value), 7) for value in orientation],
        "PixelSpacing": [round(float(value), 6) for value in spacing],
        "SliceThickness": 2.5,
        "RescaleSlope": 1,
        "RescaleIntercept": -1024,
        "SamplesPerPixel": 1,
        "PhotometricInterpretation": "MONOCHROME2",
        "BitsAllocated": 16,
        "BitsStored": 16,
        "HighBit": 15,
        "PixelRepresentation": 1,
    }
    found = []
    for number, (plane, height) in enumerate(zip(values, heights, strict=True), 1):
        item = dataset(**shared | tags)
        item.SOPInstanceUID, item.InstanceNumber = uid.generate_uid(), number
        item.ImagePositionPatient = np.round(np.add(origin, np.multiply(along, height)), 5).tolist()
        item.Rows, item.Columns = plane.shape
        stored = np.rint((plane - float(item.RescaleIntercept or 0)) / float(item.RescaleSlope))
        item.PixelData = stored.astype(np.int32).astype("<i2").tobytes()
        item.file_meta = FileMetaDataset()
        item.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
        found.append(item)
    return found


def dataset(**tags):
    item = Dataset()
    item.update(tags)
    return item


def enhanced(items):
    """The slices as one multi-frame file."""
    first = items[0]
    first.PerFrameFunctionalGroupsSequence = [
        dataset(
            PlanePositionSequence=[dataset(ImagePositionPatient=item.ImagePositionPatient)],
            PixelValueTransformationSequence=[dataset(RescaleIntercept=item.RescaleIntercept, RescaleSlope=1)],
        )
        for item in items
    ]
    first.SharedFunctionalGroupsSequence = [
        dataset(
            PixelMeasuresSequence=[dataset(PixelSpacing=first.PixelSpacing)],
            PlaneOrientationSequence=[dataset(ImageOrientationPatient=first.ImageOrientationPatient)],
        )
    ]
    first.SOPClassUID, first.NumberOfFrames = uid.EnhancedCTImageStorage, len(items)
    first.PixelData = b"".join(item.PixelData for item in items)
    for tag in ("PixelSpacing", "ImagePositionPatient", "ImageOrientationPatient", "RescaleIntercept"):
        del first[tag]
    return first


def pack(item, syntax, frames, **options):
    item.file_meta.TransferSyntaxUID, item.PixelData = syntax, encapsulate(frames, **options)
    item["PixelData"].VR, item["PixelData"].is_undefined_length = "OB", True


def save(items, folder, name="{:03}.dcm"):
    folder.mkdir(parents=True, exist_ok=True)
    for number, item in enumerate(items):
        item.save_as(folder / name.format(number), enforce_file_format=True)
    return folder


def pixel_position(item, row, column):
    across, down = np.array(item.ImageOrientationPatient, float).reshape(2, 3)
    row_mm, column_mm = map(float, item.PixelSpacing)
    return np.array(item.ImagePositionPatient, float) + down * row * row_mm + across * column * column_mm


def save_image(path, values=None, spacing=(0.7, 0.8, 2.5), origin=(-10, -20, -100), direction=None, packed=False):
    """Written by SimpleITK. The defaults give the grid of `slices()`."""
    image = sitk.GetImageFromArray(chest() if values is None else values)
    image.SetSpacing(tuple(map(float, spacing)))
    image.SetOrigin(tuple(map(float, origin)))
    if direction is not None:
        image.SetDirection(np.ravel(direction).astype(float).tolist())
    sitk.WriteImage(image, path, packed)
    return path


def stored(scan):
    return scan.to_stored(scan.array)


def findings(scan, *masks, labels=None, **fields):
    """Nodules from arrays on the upright grid."""
    pairs = zip(labels or range(1, len(masks) + 1), masks, strict=True)
    return Findings(scan, tuple(Nodule(label, Mask.of(mask), scan.geometry, **fields) for label, mask in pairs))


def block(scan, where=NODULE):
    mask = np.zeros(scan.array.shape, bool)
    mask[where] = True
    return mask


def ring(top, left, bottom, right):
    """The (row, column) points of a rectangle's edge."""
    return (
        [(top, x) for x in range(left, right)]
        + [(y, right) for y in range(top, bottom)]
        + [(bottom, x) for x in range(right, left, -1)]
        + [(y, left) for y in range(bottom, top, -1)]
    )


def roi(item, points, inclusion="TRUE"):
    edges = "".join(f"<edgeMap><xCoord>{x}</xCoord><yCoord>{y}</yCoord></edgeMap>\n" for y, x in points)
    return (
        f"<roi><imageZposition>{item.ImagePositionPatient[2]}</imageZposition>\n"
        f"<imageSOP_UID>{item.SOPInstanceUID}</imageSOP_UID><inclusion>{inclusion}</inclusion>\n{edges}</roi>\n"
    )


def outline(rois, ratings="<malignancy>4</malignancy>"):
    return (
        f"<unblindedReadNodule><noduleID>N</noduleID><characteristics>{ratings}</characteristics>\n"
        f"{''.join(rois)}</unblindedReadNodule>\n"
    )


def nodule_outline(items, **options):
    """Drawn just outside `NODULE`."""
    return outline([roi(item, ring(5, 4, 11, 9)) for item in items[3:6]], **options)


def save_xml(path, items, *sessions):
    body = "".join(f"<readingSession>\n{session}</readingSession>\n" for session in sessions or [nodule_outline(items)])
    path.write_text(
        '<?xml version="1.0" encoding="UTF-8"?>\n<LidcReadMessage xmlns="http://www.nih.gov">\n<ResponseHeader>'
        f"<SeriesInstanceUid>{items[0].SeriesInstanceUID}</SeriesInstanceUid></ResponseHeader>\n{body}</LidcReadMessage>\n"
    )
    return path
