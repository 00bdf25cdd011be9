"""Analysing every scan under a folder, on Dask. `layout` says what a batch leaves behind, and is quick to import."""
