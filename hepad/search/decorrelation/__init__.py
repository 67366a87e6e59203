"""Features that follow the mass: the removal of their trends, and the test of a peak for sculpting."""
