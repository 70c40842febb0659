"""Turns parsed expressions into typed ones, which DataFusion can evaluate."""
