"""Inputs: readers of events and spectra, the catalogue of published data sets, and downloads."""
