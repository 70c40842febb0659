"""Topologies written in YAML, in the layout of Storm's Flux."""

from .building import from_flux

__all__ = ["from_flux"]
