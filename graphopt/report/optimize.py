"""Views of an optimization run."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from rich.console import RenderableType
from rich.table import Table

from graphopt.pipeline.result import Census, Report
from graphopt.report import words
from graphopt.report.terminal import delta, line, table, text
from graphopt.rewrite.record import Change, NodeNote

VERSION = 1
_OPERATOR_ROWS = 10
_RULES_SHOWN = 3


def summary(report: Report) -> Iterator[RenderableType]:
    """What changed, within one screen."""
    if report.changed:
        yield from (operator_table(report.before.operators, report.after.operators), "")
        yield from (_pass_table(report), "")
    for note in report.notes:
        yield line(("note: ", "yellow"), note)
    before, after = report.before, report.after
    if not report.changed:
        yield line(f"Nothing to optimize in {words.count(before.nodes, 'node')}.")
    else:
        yield _total("Nodes", before.nodes, after.nodes, "{:,}".format)
        if _working(before) != before.nodes:
            yield _total("  without Constant", _working(before), _working(after), "{:,}".format)
        yield _total("Size", before.bytes, after.bytes, words.size)
    if report.written:
        written = " and ".join(map(str, report.written))
        yield line(("Wrote ", "green"), (written, "bold"), (f" in {report.seconds:.2f} s", "dim"))
    else:
        yield line(("Nothing was written.", "dim"))


def _working(census: Census) -> int:
    return census.nodes - sum(census.operators.get(op, 0) for op in ("Constant", "prim::Constant"))


def _total(label: str, before: int, after: int, show: Any) -> RenderableType:
    style = "green" if after < before else "yellow"
    change = words.percent_change(before, after)
    figures = f"{show(before)} -> {show(after)}"
    return line((f"{label:<19}", "bold"), figures, (f"  {change}" if change else "", style))


def operator_table(before: dict[str, int], after: dict[str, int]) -> Table:
    """Operator counts, the largest changes first."""
    rows = [(op, before.get(op, 0), after.get(op, 0)) for op in sorted({*before, *after})]
    rows.sort(key=lambda row: (-abs(row[1] - row[2]), -row[2]))
    if len(rows) > _OPERATOR_ROWS + 1:
        rest = rows[_OPERATOR_ROWS:]
        others = (f"{len(rest)} others", sum(r[1] for r in rest), sum(r[2] for r in rest))
        rows[_OPERATOR_ROWS:] = [others]
    result = table("Operator", ">Before", ">After", ">Change")
    for op, old, new in rows:
        result.add_row(text(op), f"{old:,}", f"{new:,}", delta(old, new))
    return result


def _pass_table(report: Report) -> Table:
    result = table("Pass", ">Changes", "Rules")
    for entry in report.passes:
        if entry.rules:
            shown = [f"{rule} {n:,}" for rule, n in entry.rules.most_common(_RULES_SHOWN)]
            if len(entry.rules) > _RULES_SHOWN:
                shown.append(f"{len(entry.rules) - _RULES_SHOWN} more")
            result.add_row(entry.name, f"{entry.rules.total():,}", text(", ".join(shown), "dim"))
    return result


def as_json(report: Report, with_changes: bool = False) -> dict[str, Any]:
    def census(side: Census) -> dict[str, Any]:
        return {"nodes": side.nodes, "bytes": side.bytes, "operators": side.operators}

    document = {
        "version": VERSION,
        "source": str(report.source),
        "target": str(report.target),
        "written": [str(path) for path in report.written],
        "changed": report.changed,
        "before": census(report.before),
        "after": census(report.after),
        "passes": [
            {"name": p.name, "runs": p.runs, "seconds": round(p.seconds, 4), "rules": dict(p.rules)}
            for p in report.passes
        ],
        "notes": list(report.notes),
        "seconds": round(report.seconds, 4),
    }
    if with_changes:
        document["changes"] = [change_json(change) for change in report.changes]
    return document


def change_json(change: Change) -> dict[str, Any]:
    def node(note: NodeNote) -> dict[str, Any]:
        fields = {"op": note.op, "name": note.name, "inputs": note.inputs, "outputs": note.outputs}
        return {**fields, "text": str(note)}

    return {
        "pass": change.pass_name,
        "rule": change.rule,
        "graph": change.graph,
        "removed": [node(note) for note in change.removed],
        "added": [node(note) for note in change.added],
        "constants_removed": [note._asdict() for note in change.constants_removed],
        "constants_added": [note._asdict() for note in change.constants_added],
        "detail": change.detail,
    }
