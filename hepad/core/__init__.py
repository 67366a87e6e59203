"""What every layer shares: errors, array types, settings, saved records and threads."""
