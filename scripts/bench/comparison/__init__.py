"""Runs Rainband, its peers and the baselines on the same workloads: scripts/bench/run."""
