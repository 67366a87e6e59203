"""Methods, selections, background models and the verdict, for any variable."""
