"""What the latency programs share."""

WARM_UP = 2.0


def figures(latencies, rate, seconds, cpu, frames):
    """`cpu` was used in the timed seconds, and `frames` are sent for each sentence."""
    ordered = sorted(latencies)
    return {
        "p50": ordered[len(ordered) // 2],
        "p99": ordered[len(ordered) * 99 // 100],
        "acked": len(ordered),
        "expected": round(rate * seconds) or len(ordered),
        "rate": len(ordered) / seconds,
        "frame": cpu / (frames * len(ordered)),
    }
