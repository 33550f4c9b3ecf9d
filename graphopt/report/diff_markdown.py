"""A diff as a pull-request comment."""

from __future__ import annotations

import re
from collections.abc import Sequence

from graphopt.diff.result import Diff
from graphopt.report import words
from graphopt.report.diff_rows import Row, field_rows, no_difference, node_rows, totals, weight_rows

#: A pull-request comment holds 65,536 characters.
_MARKDOWN_BYTES = 60_000


def as_markdown(diff: Diff, everything: bool) -> str:
    """Every name from a model is inside a code block that it cannot end."""

    def block(rows: Sequence[Row], room: int = _MARKDOWN_BYTES // 10) -> list[str]:
        lines = [
            words.printable(f"{'@@' if s == '@' else '!' if s == '~' else s} {body}")
            for s, body in rows
        ]
        while not everything and sum(len(text.encode()) + 1 for text in lines) > room:
            lines[-max(len(lines) // 4, 2) :] = ["  ..."]
        fence = "`" * max([3, *(len(run) + 1 for text in lines for run in re.findall("`+", text))])
        return [f"{fence}diff", *lines, fence, ""]

    out = ["### Model diff", "", *block([Row("-", str(diff.first)), Row("+", str(diff.second))])]
    out += (part for note in diff.notes for part in (f"> {note}", ""))
    if not diff.differs:
        return "\n".join([*out, no_difference(diff)])
    for title, changes in (("Interface", diff.interface), ("Opset and metadata", diff.metadata)):
        out += [f"**{title}**", "", *block(field_rows(changes, everything))] if changes else []
    out += [
        *(f"- **{label}:** {figures.replace('->', 'to')}" for label, figures in totals(diff)),
        "",
    ]
    before, after = diff.before.operators, diff.after.operators
    counts = [(op, before.get(op, 0), after.get(op, 0)) for op in {**before, **after}]
    counts.sort(key=lambda row: -abs(row[1] - row[2]))
    operators = [Row("-+"[b > a], f"{op:<24} {a:>6,} -> {b:,}") for op, a, b in counts if a != b]
    for title, rows in (
        ("Operators", operators),
        ("Node changes", node_rows(diff, everything)),
        ("Weight changes", weight_rows(diff.weights, everything)),
    ):
        if rows:
            head = f"<details{' open' * (len(rows) <= 15)}><summary>{title}</summary>"
            out += [head, "", *block(rows, _MARKDOWN_BYTES // 5), "</details>", ""]
    return "\n".join(out).rstrip()
