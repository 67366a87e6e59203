"""Simulated raw events in the LHC Olympics format: Pythia 8 and a simple detector."""
