"""The inputs of the benchmarks and their right answers, which every engine shares."""
