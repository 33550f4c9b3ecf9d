"""`graphopt check-cycles`."""

from __future__ import annotations

from pathlib import Path

import click

from graphopt.cli.common import PATH, format_option, models_in, show, show_json


@click.command("check-cycles")
@click.argument("paths", nargs=-1, type=PATH, metavar="[PATH]...")
@format_option()
def check_cycles(paths: tuple[Path, ...], style: str) -> None:
    """Find cycles in models, and print a path through each.

    A PATH is a file or a folder to search; the default is the current folder. Exits 1 for a cycle,
    an undefined or duplicate name, or an unreadable model. Bad order is only mentioned.
    """
    import gc

    from graphopt.lint.cycles import CycleReport, check_file
    from graphopt.report import cycles as views

    reports: list[CycleReport] = []
    for path in models_in(paths):
        if reports:
            gc.collect()  # The last model's graph.
        reports.append(check_file(path))
        if style == "text":
            show(views.file_lines(reports[-1]))
    if style == "json":
        show_json(views.as_json(reports))
    elif len(reports) > 1:
        show([views.verdict(reports)])
    if not all(report.ok for report in reports):
        raise SystemExit(1)
