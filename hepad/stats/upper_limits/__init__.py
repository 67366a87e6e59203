"""Upper limits on a signal, and their likelihood as a pyhf workspace."""
