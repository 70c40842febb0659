"""The part of `emit` that spouts and bolts share: routing and anchoring."""
