"""The smooth background model: each event's probability for each mass bin."""
