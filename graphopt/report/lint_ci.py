"""Lint results for machines: SARIF, GitHub annotations and JUnit XML."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote
from xml.etree import ElementTree

from graphopt import __version__
from graphopt.lint.findings import Finding, LintReport
from graphopt.lint.policy import relative_path
from graphopt.lint.rules import RULES
from graphopt.report.words import printable


def _lines(entry: Finding) -> list[str]:
    place = f"{entry.graph}: " if entry.graph else ""
    return [printable(text) for text in (place + entry.message, *entry.details, entry.remedy)]


def _in_checkout(path: Path) -> str:
    """Services match a file by its path from the checkout, which is taken to be here."""
    relative = relative_path(path, Path())
    return path.absolute().as_posix() if relative.startswith("../") else relative


def sarif(report: LintReport) -> dict[str, Any]:
    rules = [
        {
            "id": rule.code,
            "name": rule.name,
            "shortDescription": {"text": rule.summary},
            "help": {"text": rule.remedy},
            "defaultConfiguration": {"level": rule.severity},
        }
        for rule in RULES.values()
    ]
    results = [_result(file.path, entry) for file in report.files for entry in file.findings]
    driver = {"name": "graphopt", "version": __version__, "rules": rules}
    return {
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{"tool": {"driver": driver}, "results": results}],
    }


def _result(path: Path, entry: Finding) -> dict[str, Any]:
    name = _in_checkout(path)
    uri = Path(name).as_uri() if Path(name).is_absolute() else quote(name, errors="surrogateescape")
    location: dict[str, Any] = {
        "physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": 1}}
    }
    if place := [part for part in (entry.graph, entry.node, entry.value) if part]:
        location["logicalLocations"] = [
            {"name": place[-1], "fullyQualifiedName": " > ".join(place)}
        ]
    # In a SARIF message, brackets make links and braces make placeholders.
    escapes = {"\\": "\\\\", "[": "\\[", "]": "\\]", "{": "{{", "}": "}}"}
    identity = json.dumps([name, entry.code, *place, entry.subject])
    return {
        "ruleId": entry.code,
        "ruleIndex": list(RULES).index(entry.name),
        "level": entry.severity,
        "message": {"text": "\n".join(_lines(entry)).translate(str.maketrans(escapes))},
        "locations": [location],
        "partialFingerprints": {"graphopt/v1": hashlib.sha256(identity.encode()).hexdigest()},
    }


def github(report: LintReport) -> Iterator[str]:
    """Workflow commands, in which no name can end the line or start a command."""

    def escaped(text: str, special: str) -> str:
        return text.translate({ord(c): f"%{ord(c):02X}" for c in "%\r\n" + special})

    for file in report.files:
        path = escaped(printable(_in_checkout(file.path)), ":,")
        for entry in file.findings:
            message = escaped("\n".join(_lines(entry)), "")
            yield f"::{entry.severity} file={path},title={entry.code} {entry.name}::{message}"


def junit(report: LintReport) -> str:
    """A test for each finding, or one for a clean file. Below the threshold a finding passes."""
    root = ElementTree.Element("testsuites", name="graphopt")
    for file in report.files:
        path = printable(_in_checkout(file.path))
        suite = ElementTree.SubElement(root, "testsuite", name=path)
        for entry in file.findings:
            name = printable(
                f"{entry.code} {entry.name} {entry.node or entry.value or entry.subject}"
            )
            case = ElementTree.SubElement(suite, "testcase", classname=path, name=name.strip())
            if report.fails(entry):
                body = ElementTree.SubElement(
                    case, "failure", message=_lines(entry)[0], type=entry.code
                )
            else:
                body = ElementTree.SubElement(case, "system-out")
            body.text = "\n".join(_lines(entry))
        if not file.findings:
            ElementTree.SubElement(suite, "testcase", classname=path, name="lint")
    for element in (root, *root):
        counts = {"tests": "testcase", "failures": "failure", "errors": "error"}
        element.attrib.update({k: str(len(list(element.iter(tag)))) for k, tag in counts.items()})
    ElementTree.indent(root)
    return '<?xml version="1.0" encoding="UTF-8"?>\n' + ElementTree.tostring(root).decode()
