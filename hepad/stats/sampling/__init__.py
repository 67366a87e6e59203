"""The compiled scan of a background with few parameters, and its toys."""
