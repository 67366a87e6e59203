"""One module for each file format, so that only the library that a file needs is imported."""
