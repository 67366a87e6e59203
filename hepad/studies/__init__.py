"""Studies of the methods themselves. They may read truth labels; no hunt depends on them."""
