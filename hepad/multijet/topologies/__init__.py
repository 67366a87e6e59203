"""Final states beyond two or three jets. Each shares its events with the dijet and trijet channels."""
