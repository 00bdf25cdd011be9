"""Analysing every scan under a folder, on Dask. `batch.run_batch` is the way in."""
