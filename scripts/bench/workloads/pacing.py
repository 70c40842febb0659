"""What the latency programs share."""

WARM_UP = 2.0


def figures(latencies, rate, seconds):
    ordered = sorted(latencies)
    return {
        "p50": ordered[len(ordered) // 2],
        "p99": ordered[len(ordered) * 99 // 100],
        "acked": len(ordered),
        "expected": round(rate * seconds) or len(ordered),
        "rate": len(ordered) / seconds,
    }
