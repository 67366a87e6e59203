"""The scoring core: one interface for every anomaly detector, on jet features and images alike."""
