"""The measurement of an excess: its record, its variations, and the interface of a final state to it."""
