"""Double tags, whose background follows from the independence of the two jets."""
