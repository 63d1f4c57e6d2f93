"""Hooks that put the engine into models and trainers."""
