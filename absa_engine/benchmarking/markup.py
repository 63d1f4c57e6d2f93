"""Titled tables with notes, as text, Markdown or LaTeX. Whatever they hold stays text."""

import re
from collections.abc import Callable, Mapping, Sequence

from absa_engine import terminal_output
from absa_engine.terminal_output import Table, printable

_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after a row's end it would begin an option
}


def text(tables: Mapping[str, Table], notes: Sequence[str]) -> str:
    blocks = [f"{title}\n{_piped(table, printable)}" for title, table in tables.items()]
    return "\n\n".join([*blocks, "\n".join(map(printable, notes))])


def markdown(tables: Mapping[str, Table], notes: Sequence[str]) -> str:
    def escaped(words: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|&$~]", r"\\\g<0>", printable(words))

    blocks = [f"### {title}\n\n{_piped(table, escaped)}" for title, table in tables.items()]
    return "\n\n".join([*blocks, "\n".join(f"- {escaped(note)}" for note in notes)])


def latex(tables: Mapping[str, Table], notes: Sequence[str]) -> str:
    def escaped(words: str) -> str:
        return printable(words).translate(str.maketrans(_LATEX))

    def line(cells: Sequence[str]) -> str:
        return " & ".join(map(escaped, cells)) + r" \\"

    lines = [r"% Needs \usepackage{booktabs}", r"\begin{table}", r"\centering\small"]
    for header, rows in tables.values():
        lines += [rf"\begin{{tabular}}{{l{'r' * (len(header) - 1)}}}", r"\toprule", line(header)]
        lines += [r"\midrule", *map(line, rows), r"\bottomrule", r"\end{tabular}\par\medskip"]
    caption = " ".join(f"{escaped(note).rstrip('.')}." for note in notes)
    return "\n".join([*lines, rf"\caption{{{caption}}}", r"\end{table}"])


def _piped(table: Table, escaped: Callable[[str], str]) -> str:
    header, *rows = (list(map(escaped, cells)) for cells in [table.header, *table.rows])
    return terminal_output.markdown(header, rows)
