"""Training: prepared data, augmentation, one task per kind of network, and the one loop."""
