"""The tags of single jets, and the pairs of them that the dijet channel tests."""
