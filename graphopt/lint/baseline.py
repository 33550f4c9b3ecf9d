"""Findings that a team has accepted for now."""

from __future__ import annotations

import json
import os
from collections import Counter
from dataclasses import replace
from pathlib import Path

from graphopt.errors import ConfigError, WriteError
from graphopt.formats.atomic import write_file
from graphopt.formats.json_text import JsonError, entries, expect, fields, parse_json
from graphopt.lint.findings import Finding, LintReport
from graphopt.lint.policy import relative_path

FORMAT, VERSION = "graphopt.baseline", 1
_FIELDS = ("path", "code", "graph", "node", "value", "subject")

Key = tuple[str, ...]


def _key(path: str, entry: Finding) -> Key:
    """Messages hold figures that drift. A finding with a subject is about that, wherever it is."""
    place = ("", "", "") if entry.subject else (entry.graph, entry.node, entry.value)
    return path, entry.code, *place, entry.subject


def read_baseline(path: Path) -> Counter[Key]:
    try:
        document = parse_json(path.read_bytes(), path)
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}. --write-baseline makes one.") from error
    known: Counter[Key] = Counter()
    try:
        if expect(document, dict, "").get("format") != FORMAT:
            raise JsonError("", "this is not a baseline. --write-baseline makes one.")
        if document.get("version") != VERSION:
            found = json.dumps(document.get("version"))
            raise JsonError("version", f"this graphopt reads version {VERSION}, not {found}.")
        for item, at in entries(document, "findings", ""):
            entry = fields(item, at, (*_FIELDS, "count"), ("path", "code"))
            key = tuple(expect(entry.get(name, ""), str, f"{at}.{name}") for name in _FIELDS)
            known[key] += expect(entry.get("count", 1), int, f"{at}.count")
    except JsonError as error:
        raise ConfigError(f"{path}: {error}") from error
    return known


def apply_baseline(report: LintReport, known: Counter[Key], folder: Path) -> LintReport:
    left, files = Counter(known), []
    for file in report.files:
        path, fresh = relative_path(file.path, folder), []
        for entry in file.findings:
            left[_key(path, entry)] -= 1
            if left[_key(path, entry)] < 0:
                fresh.append(entry)
        files.append(
            replace(file, findings=tuple(fresh), baselined=len(file.findings) - len(fresh))
        )
    return replace(report, files=tuple(files))


def write_baseline(report: LintReport, target: Path) -> int:
    """Entries for files that still exist, but were not checked this time, stay."""
    known: Counter[Key] = Counter()
    folder = target.parent
    checked = {relative_path(file.path, folder): file for file in report.files}
    if os.path.isfile(target) and os.path.getsize(target):
        try:
            old = read_baseline(target)
        except Exception as error:
            raise WriteError(f"{target}: it exists and is not a baseline. Name another.") from error
        known.update(
            {k: n for k, n in old.items() if k[0] not in checked and (folder / k[0]).exists()}
        )
    found = [_key(path, entry) for path, file in checked.items() for entry in file.findings]
    known.update(found)
    rows = [
        {name: item for name, item in zip(_FIELDS, key, strict=True) if item}
        | ({"count": count} if count > 1 else {})
        for key, count in sorted(known.items())
    ]
    listed = ",".join(f"\n    {json.dumps(row)}" for row in rows)
    head = f'{{\n  "format": "{FORMAT}",\n  "version": {VERSION},\n  "findings": ['
    write_file(target, [f"{head}{listed}\n  ]\n}}\n".encode()])
    return len(found)
