"""The napari plugin: readers, writers and docks. Nothing here imports torch until a model is run."""
