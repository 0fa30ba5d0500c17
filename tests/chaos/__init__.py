"""Real jobs in network namespaces, under faults. Run `python -m tests.chaos --help`."""
