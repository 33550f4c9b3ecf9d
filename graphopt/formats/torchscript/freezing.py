"""Turns a module's method into a graph that stands alone, or says what state prevents that."""

from __future__ import annotations

from itertools import islice
from typing import Any

from graphopt.extras import require
from graphopt.formats.torchscript.jit import (
    Unrepresentable,
    cause,
    class_name,
    place,
    subgraphs,
    walk,
)
from graphopt.formats.torchscript.sharing import DROPOUTS, is_mutable, reach, writer

_PASS_STATE = "A graph keeps nothing between calls: pass the state in, and return its new value."
_NO_GRAD = "torch.autograd.grad_mode.no_grad"
_AUTOGRAD = {"aten::grad", "aten::backward", "prim::grad", "prim::requires_grad"}
_GRAD_MODE = {"aten::is_grad_enabled", "aten::set_grad_enabled"}
_READS_LAYOUT = {"aten::as_strided", "aten::stride", "aten::storage_offset", "aten::is_contiguous"}


class StateError(Unrepresentable):
    """A method changes something that outlives the call."""


def freeze(module: Any, method: str) -> tuple[Any, list[str]]:
    """The method's graph with attributes as constants and no `self`, and notes for the user."""
    torch = require("torch", "torch")
    for part in module.modules():
        if part._c.hasattr("training"):
            part._c.setattr("training", False)
    try:
        # Unlike torch.jit.freeze, this never fuses operators, and takes frozen modules too.
        frozen = torch._C._freeze_module(module._c, [method])._get_method(method)
    except RuntimeError as error:
        raise Unrepresentable(f"PyTorch cannot freeze it: {cause(error)}") from error
    graph = frozen.graph.copy()
    notes = []
    if _drop_no_grad(graph):
        notes.append("'with torch.no_grad()' was left out, since a graph records no gradients.")
    _inline_attributes(graph, module)
    _check_constants(graph)
    if not next(graph.inputs()).uses():
        graph.eraseInput(0)
    for value, argument in zip(
        reversed(list(graph.inputs())), reversed(frozen.schema.arguments), strict=False
    ):
        value.setDebugName(argument.name)
    if any(
        node.kind().rstrip("_") in DROPOUTS and node.inputsAt(2).toIValue() for node in walk(graph)
    ):
        notes.append("dropout is still active. If the model was traced, trace it after .eval().")
    return graph, notes


def _drop_no_grad(graph: Any) -> bool:
    """Remove `with torch.no_grad()`, which matters only if the graph asks about autograd."""
    nodes = list(walk(graph))
    asking = next((node for node in nodes if node.kind() in _AUTOGRAD | _GRAD_MODE), None)
    contexts = [
        node
        for node in nodes
        if node.kind() == "prim::CreateObject" and class_name(node.output().type()) == _NO_GRAD
    ]
    if asking is not None and (contexts or asking.kind() in _AUTOGRAD):
        raise Unrepresentable(
            f"{asking.kind()}{place(asking)} depends on autograd, of which a graph keeps no record."
        )
    dropped = any([_drop_no_grad(inner) for node in nodes for inner in subgraphs(node)])
    for context in contexts:
        uses = context.output().uses()
        if all(
            use.user.kind() in ("prim::SetAttr", "prim::Enter", "prim::Exit")
            and use.offset == 0
            and not use.user.hasUses()
            for use in uses
        ):
            for node in [*(use.user for use in uses), context]:
                node.destroy()
            dropped = True
    return dropped


def _attribute_path(node: Any, module: Any) -> str | None:
    """The dotted name that a node reads or sets, if it is an attribute of the module."""
    names = []
    while node.kind() in ("prim::GetAttr", "prim::SetAttr"):
        names.append(node.s("name"))
        if node.inputsAt(0).unique() == module.unique():
            return ".".join(reversed(names))
        node = node.inputsAt(0).node()
    return None


def _fetch(module: Any, path: str) -> Any:
    value = module._c
    for name in path.split("."):
        value = getattr(value, name, None)
    return value


def _inline_attributes(graph: Any, module: Any) -> None:
    """Make constants of the attributes that PyTorch left, unless they really are state."""
    torch = require("torch", "torch")
    this = next(graph.inputs())
    aliases = graph.alias_db()
    state, reads = {}, []
    for node in walk(graph):
        if path := _attribute_path(node, this):
            if node.kind() == "prim::SetAttr":
                state[path] = "is assigned"
            elif _is_data(node) and writer(node.output(), aliases):
                state.setdefault(path, "may be written")
            else:
                reads.append((node, path))
    if state:
        listed = [f"'{path}' {how}" for path, how in islice(state.items(), 5)]
        more = f", and {len(state) - 5} more" if len(state) > 5 else ""
        raise StateError(f"the module has mutable state: {', '.join(listed)}{more}.", _PASS_STATE)
    for node, path in reversed(reads):
        if isinstance(tensor := _fetch(module, path), torch.Tensor):
            constant = graph.create("prim::Constant").t_("value", tensor.detach())
            constant.insertBefore(node).output().setType(torch._C.TensorType.get())
            constant.output().setDebugName(f"self.{path}")
            node.output().replaceAllUsesWith(constant.output())
        if not node.hasUses():
            node.destroy()
        elif _is_data(node):
            raise StateError(f"PyTorch cannot freeze the attribute '{path}'.", _PASS_STATE)


def _is_data(node: Any) -> bool:
    return node.output().type().kind() not in ("ClassType", "InterfaceType")


def _tensors(value: Any) -> list[Any]:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return [tensor for item in value for tensor in _tensors(item)]
    return [value] if isinstance(value, require("torch", "torch").Tensor) else []


def _check_constants(graph: Any) -> None:
    """In the format a constant is a plain value: it has no history, sharing or strides."""
    aliases = graph.alias_db()
    for node in walk(graph):
        for inner in subgraphs(node):
            _check_constants(inner)
        if node.kind() != "prim::Constant" or not is_mutable(stored := node.output()):
            continue
        if "__torch__" in stored.type().annotation_str or not node.hasAttributes():
            continue
        name = stored.debugName()
        subject = "a stored value" if name.isdigit() else f"the stored value '{name}'"
        if culprit := writer(stored, aliases):
            raise StateError(
                f"{subject} may be written by {culprit.kind()}{place(culprit)}.", _PASS_STATE
            )
        for use in reach(stored):
            if use.user.kind() in _READS_LAYOUT:
                if not all(map(_fills_storage, _tensors(stored.toIValue()))):
                    raise Unrepresentable(
                        f"{use.user.kind()}{place(use.user)} depends on how {subject} lies in "
                        "memory, and the format keeps no strides."
                    )


def _fills_storage(tensor: Any) -> bool:
    return bool(tensor.is_contiguous() and tensor.untyped_storage().nbytes() == tensor.nbytes)
