"""Long jobs: a file in and a file out, in chunks, resumable, on one process or on many."""
