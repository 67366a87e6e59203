"""hepad against its peers, timed side by side. Run `python -m benchmarks --help`."""
