"""From a finished hunt to the three answers, limits and exports, and their comparison with the truth."""
