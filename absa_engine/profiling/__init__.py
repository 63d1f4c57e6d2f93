"""Measurements of the engine beside its peers."""
