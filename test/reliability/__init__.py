"""A mixed workload, run under injected faults (faults.py) or for a long time (soak.py)."""
