"""Templates as data, and what is derived from them: prompts, automata and parsers."""
