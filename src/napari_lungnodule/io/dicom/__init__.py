"""DICOM: finding series, reading their slices, and reading segmentations."""
