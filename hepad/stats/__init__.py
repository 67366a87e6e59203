"""Counts in, numbers out: BumpHunter, background fits, toys, trials and limits."""
