"""Events as collections of jets, leptons, photons and missing momentum, and the masses that they form."""
