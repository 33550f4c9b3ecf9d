"""Local functions made of other motifs, whose callers supply some of the attributes."""

from onnx import AttributeProto, helper

from fuzz.compose import grow, motif
from fuzz.draft import DOMAIN, F32, require
from fuzz.motifs.control import owned, subgraph


@motif(5)
def local_function(g):
    require(g.draft.ir >= 8)
    body = subgraph(g, function=True)
    outputs = [value for value in grow(body) if value.reusable][:2]
    gate = body.op(g.one("LeakyRelu", "Elu"), body.pick((F32,)), alpha=0.5)
    outputs = owned(body, [*outputs, gate])
    arguments = body.captured()

    passed = {}
    for step in body.steps:
        for attribute in step.node.attribute:
            if step is gate.step:
                _refer(attribute, "slope")
            elif attribute.type != AttributeProto.GRAPH and g.chance(0.2):
                name = f"a{len(passed)}"
                passed[name] = _refer(attribute, name)
    defaults = [helper.make_attribute("slope", 0.75)] if g.draft.ir >= 9 and g.chance() else []
    name = g.draft.name("F")
    function = helper.make_function(
        DOMAIN,
        name,
        [value.name for value in arguments],
        [value.name for value in outputs],
        [step.node for step in body.steps],
        g.draft.imports,
        attributes=[*passed, *([] if defaults else ["slope"])],
        attribute_protos=defaults,
    )
    g.draft.functions.append(function)

    made = []
    for slope in g.some((None, 0.25, 0.5)):
        results = g.op(name, *arguments, domain=DOMAIN, outputs=len(outputs), slope=slope, **passed)
        made += g.some(results, 3)
    return made


def _refer(attribute, name):
    """Turn an attribute into a reference, and return the value that it had."""
    value = AttributeProto()
    value.CopyFrom(attribute)
    attribute.CopyFrom(AttributeProto(name=value.name, type=value.type, ref_attr_name=name))
    return helper.get_attribute_value(value)
