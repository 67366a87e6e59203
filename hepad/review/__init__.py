"""What a review of a search asks for: limits, a blind validation, and a test on independent data."""
