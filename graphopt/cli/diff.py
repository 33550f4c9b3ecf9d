"""`graphopt diff`."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from graphopt.cli.common import PATH, format_option, json_text, show
from graphopt.errors import ReadError

if TYPE_CHECKING:
    from graphopt.diff.result import Diff

#: Git gives a diff driver this many arguments; two more for a renamed file.
_GIT_COUNTS = (7, 9)


@click.command()
@click.argument("arguments", nargs=-1, metavar="A B")
@click.option(
    "--fail-on",
    type=click.Choice(["any", "interface", "never"]),
    default="any",
    help="Which differences exit 1. [default: any]",
)
@click.option("--all", "everything", is_flag=True, help="Abridge nothing.")
@click.option("-o", "--output", type=PATH, help="Write JSON, Markdown or HTML to a file.")
@format_option("markdown", "html")
def diff(
    arguments: tuple[str, ...], fail_on: str, everything: bool, output: Path | None, style: str
) -> None:
    """Show what changed between two models.

    Nodes are matched by structure, so new names and another order are no difference.
    It also takes the arguments that git gives to a diff driver.
    """
    from graphopt.diff.compare import diff_files

    if output is not None and style == "text":
        raise click.UsageError("-o needs --format json, markdown or html.")
    if len(arguments) == 2:
        result = diff_files(Path(arguments[0]), Path(arguments[1]))
        if output and any(output.resolve() == Path(path).resolve() for path in arguments):
            raise click.UsageError("-o would overwrite one of the models.")
        _print(result, style, everything, output)
        raise SystemExit(
            int({"any": result.differs, "interface": bool(result.interface)}.get(fail_on, 0))
        )
    if len(arguments) not in _GIT_COUNTS:
        raise click.UsageError("name two models, A and B.")
    # Git stops at any status but 0, so a file that cannot be read is only mentioned.
    old, new = (None if arguments[k + 1] == "." else Path(arguments[k]) for k in (1, 4))
    names = Path("a", arguments[0]), Path("b", arguments[7 if arguments[7:] else 0])
    try:
        result = diff_files(old, new, without_data=True)
    except ReadError as error:
        from graphopt.report.terminal import text

        show([text(f"{arguments[0]} differs, and cannot be compared: {error}")])
    else:
        _print(replace(result, first=names[0], second=names[1]), style, everything, output)


def _print(result: Diff, style: str, everything: bool, output: Path | None) -> None:
    from graphopt.formats.atomic import write_file
    from graphopt.report import diff as views
    from graphopt.report.diff_markdown import as_markdown

    if style == "text":
        show(views.summary(result, everything))
        return
    if style == "html":
        from graphopt.report.html import diff_page

        page = diff_page(result)
    else:
        page = (
            json_text(views.as_json(result)) if style == "json" else as_markdown(result, everything)
        )
    data = page.encode(errors="backslashreplace")
    if output is None:
        click.echo(data)
    else:
        write_file(output, [data, b"\n"])
