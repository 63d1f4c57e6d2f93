"""Files in and out."""

from absa_engine.data.files import read_dataset, read_lines, read_texts

__all__ = ["read_dataset", "read_lines", "read_texts"]
