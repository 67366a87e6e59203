"""From particles to jets and their features."""
