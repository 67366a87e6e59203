"""What joins the tests of a hunt: the same excess in several spectra or eras, and what was covered."""
