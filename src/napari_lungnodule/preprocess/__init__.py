"""Windows, filters and classical lung masks."""
