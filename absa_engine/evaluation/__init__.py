"""Scores, their uncertainty, and what went wrong. Nothing here needs torch."""
