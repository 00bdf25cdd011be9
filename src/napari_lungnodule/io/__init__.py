"""Reading scans, outlines and masks, and writing files whole or not at all."""
