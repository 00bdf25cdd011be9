"""LIDC-IDRI's XML files and the rules that turn their outlines into voxels."""
