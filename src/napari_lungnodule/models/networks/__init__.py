"""One architecture per file. A file that defines models lists them in `SPECS`."""
