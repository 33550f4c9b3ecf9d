"""A block under construction, and the values that it can see."""

from dataclasses import dataclass, field
from itertools import count
from random import Random

INT, FLOAT, BOOL, TENSOR = "int", "float", "bool", "Tensor"
INTS, TENSORS, TABLE = "List[int]", "List[Tensor]", "Dict[str, Tensor]"
PAIR, NESTED = "Tuple[Tensor, List[int]]", "List[List[int]]"
MAYBE_TENSOR, MAYBE_INT = "Optional[Tensor]", "Optional[int]"
#: Every Tensor is 2 by 2. A row is half of one, and is declared as a Tensor too.
ROW = "row"
FOREVER = 2**63 - 1

TYPES = [INT] * 6 + [TENSOR] * 8 + [BOOL, FLOAT, INTS, TENSORS] * 2
TYPES += [TABLE, PAIR, NESTED, MAYBE_TENSOR, MAYBE_INT]
CONSTANTS = {
    INT: [0, 0, 1, 1, 1, 2, 2, 3, 5, -1, -2, -7] * 3 + [2**53 + 1, 2**62, FOREVER, -FOREVER],
    FLOAT: [0.0, -0.0, 1.0, 1.0, 0.5, -1.5, 2.0, 0.1, -3.0] * 3
    + [1e300, 2.0**53, {"float": "inf"}, {"float": "nan"}],
    BOOL: [True, False],
}


@dataclass
class Program:
    """What the blocks of one program share."""

    rng: Random
    budget: int
    #: The chance that a node names its overload, and that a constant is written as a literal.
    overloads: float
    literals: float
    closures: bool
    #: The weight of each plain statement, and the types to choose from.
    statements: dict
    types: list
    numbers: count = field(default_factory=count)


class Scope:
    def __init__(self, program, outer=None):
        self.program, self.rng = program, program.rng
        self.inputs, self.nodes = [], []
        self.values = list(outer.values) if outer else []
        #: Calls that can be made again as they are.
        self.history = list(outer.history) if outer else []
        self.functions = list(outer.functions) if outer else []
        self.depth = outer.depth + 1 if outer else 0
        #: The types that a return gives and the nearest loop, or None where no exit may go.
        self.returns = outer.returns if outer else None
        self.loop = outer.loop if outer else None
        self.exited = False

    def chance(self, probability):
        return self.rng.random() < probability

    def some_types(self, least, most):
        return self.rng.choices(self.program.types, k=self.rng.randint(least, most))

    def _define(self, type):
        name = f"v{next(self.program.numbers)}"
        self.values.append((name, type))
        return name, name if type in (TENSOR, ROW) else f"{name}: {type}"

    def parameter(self, type):
        name, definition = self._define(type)
        self.inputs.append(definition)
        return name

    def node(self, op, inputs=(), types=(), **fields):
        """Append `kind` or `kind.overload`, and return the names of its outputs."""
        kind, _, overload = op.partition(".")
        defined = [self._define(type) for type in types]
        node = {
            "kind": kind,
            "overload": overload if self.chance(self.program.overloads) else "",
            "inputs": list(inputs),
            "outputs": [definition for _, definition in defined],
            **fields,
        }
        self.nodes.append({key: value for key, value in node.items() if value})
        return [name for name, _ in defined]

    def call(self, op, inputs, type):
        return self.node(op, inputs, [type])[0]

    def constant(self, value, type):
        if self.chance(self.program.literals):
            return {"str": value} if type == "str" else value
        attributes = {} if value is None else {"value": value}
        return self.node("prim::Constant", [], [type], attributes=attributes)[0]

    def pick(self, type):
        """An operand of this type. Recent values are the likeliest."""
        names = [name for name, known in self.values if known == type]
        if not names or self.chance(0.3 if type in CONSTANTS else 0.06):
            return self.make(type)
        return self.rng.choice(names[-3:] if self.chance(0.6) else names)

    def picks(self, types):
        return [self.pick(type) for type in types]

    def make(self, type):
        if type in CONSTANTS:
            return self.constant(self.rng.choice(CONSTANTS[type]), type)
        if type == TENSOR:
            return self.call("aten::ones", [[2, 2], None, None, None, None], type)
        if type == ROW:
            return self.call("aten::select.int", [self.pick(TENSOR), 0, self.rng.randrange(2)], ROW)
        if type == PAIR:
            return self.call("prim::TupleConstruct", self.picks([TENSOR, INTS]), type)
        if type == TABLE:
            items = [{"str": "a"}, self.pick(TENSOR), {"str": "b"}, self.pick(TENSOR)]
            return self.call("prim::DictConstruct", items, type)
        element = type[type.index("[") + 1 : -1]
        if type.startswith("List"):
            size = self.rng.choice([0, 1, 2, 2, 2, 3, 3, 3])
            return self.call("prim::ListConstruct", self.picks([element] * size), type)
        blocks = [{"outputs": [None]}, {"outputs": [self.pick(element)]}]
        self.rng.shuffle(blocks)
        return self.node("prim::If", [self.pick(BOOL)], [type], blocks=blocks)[0]

    def block(self, outputs):
        """The finished block. `outputs` is called unless they are left out."""
        results = [] if self.exited and self.chance(0.7) else outputs()
        fields = {"inputs": self.inputs, "nodes": self.nodes, "outputs": results}
        return {key: value for key, value in fields.items() if value}
