"""Makes a failing program small enough to read."""

import json

from graphopt.formats.torchscript.reader import read_document
from graphopt.ir.check import MalformedGraphError, check_model


def blocks(block):
    yield block
    for node in block.get("nodes", []):
        for inner in node.get("blocks", []):
            yield from blocks(inner)


def is_valid(document):
    model = read_document(document)
    try:
        check_model(model)
    except MalformedGraphError:
        return False
    return not model.defects


def shrink(document, fails):
    """Delete nodes and results, in place, for as long as the program is valid and `fails`."""

    def delete(items, position):
        item = items.pop(position)
        if is_valid(document) and fails(document):
            return True
        items.insert(position, item)
        return False

    progress = True
    while progress:
        lists = [document.get("outputs", []), *(b.get("nodes", []) for b in blocks(document))]
        progress = any([delete(items, i) for items in lists for i in reversed(range(len(items)))])
    return document


def listing(block, indent=""):
    """The lines of a block, one node to a line."""

    def joined(items):
        return ", ".join(item if isinstance(item, str) else json.dumps(item) for item in items)

    yield f"{indent}block({joined(block.get('inputs', []))}):"
    for node in block.get("nodes", []):
        operands = joined([*node.get("inputs", []), *node.get("attributes", {}).values()])
        yield f"{indent}  {joined(node.get('outputs', []))} = {node['kind']}({operands})"
        for inner in node.get("blocks", []):
            yield from listing(inner, indent + "    ")
    yield f"{indent}  -> {joined(block.get('outputs', []))}"
