"""The engine inside other people's trainers, and training of our own."""
