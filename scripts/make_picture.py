"""Write docs/optimize.svg: what `graphopt optimize` prints for a small attention block."""

import io
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper, parser
from rich.console import Console
from rich.terminal_theme import MONOKAI
from rich.text import Text

COMMAND = "graphopt optimize attention.onnx --diff --verify"
COLUMNS = 80
LAYERS, WIDTH = 4, 64

# As an exporter writes it: every size is read again from the tensor at hand.
LAYER = """
    shape# = Shape(x#)
    batch# = Gather(shape#, first)
    length# = Gather(shape#, second)
    heads# = Concat <axis = 0> (batch#, length#, four, sixteen)
    q# = MatMul(x#, wq#)
    k# = MatMul(x#, wk#)
    v# = MatMul(x#, wv#)
    q_split# = Reshape(q#, heads#)
    k_split# = Reshape(k#, heads#)
    v_split# = Reshape(v#, heads#)
    query# = Transpose <perm = [0, 2, 1, 3]> (q_split#)
    key# = Transpose <perm = [0, 2, 1, 3]> (k_split#)
    value# = Transpose <perm = [0, 2, 1, 3]> (v_split#)
    key_t# = Transpose <perm = [0, 1, 3, 2]> (key#)
    scores# = MatMul(query#, key_t#)
    attention# = Softmax(scores#)
    mixed# = MatMul(attention#, value#)
    joined# = Transpose <perm = [0, 2, 1, 3]> (mixed#)
    merged# = Reshape(joined#, shape#)
    kept# = Dropout(merged#)
    NEXT = Add(x#, kept#)
"""


def attention() -> onnx.ModelProto:
    layers = "".join(LAYER.replace("#", str(k)).replace("NEXT", f"x{k + 1}") for k in range(LAYERS))
    model = parser.parse_model(f"""
        <ir_version: 8, opset_import: ["" : 17]>
        attention (float[batch,length,{WIDTH}] x0) => (float[batch,length,{WIDTH}] x{LAYERS})
            <int64[1] first = {{0}}, int64[1] second = {{1}},
             int64[1] four = {{4}}, int64[1] sixteen = {{16}}>
        {{ {layers} }}""")
    rng = np.random.default_rng(0)
    for name in (f"w{part}{k}" for k in range(LAYERS) for part in "qkv"):
        weight = rng.normal(0, 0.1, (WIDTH, WIDTH)).astype(np.float32)
        model.graph.initializer.append(numpy_helper.from_array(weight, name))
    return model


def terminal_output() -> str:
    terminal = {"FORCE_COLOR": "1", "NO_COLOR": "", "TERM": "xterm", "COLUMNS": str(COLUMNS)}
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(attention(), Path(folder, "attention.onnx"))
        command = [sys.executable, "-m", *COMMAND.split()]
        return subprocess.check_output(
            command, cwd=folder, env=os.environ | terminal, encoding="utf-8"
        )


def main() -> None:
    console = Console(record=True, width=COLUMNS, file=io.StringIO())
    console.print(Text(f"$ {COMMAND}\n", "bold"))
    console.print(Text.from_ansi(terminal_output().rstrip()))
    svg = console.export_svg(title="graphopt", theme=MONOKAI, unique_id="terminal")
    # The template names fonts on the web, and the picture must need none.
    svg = re.sub(r"@font-face \{.*?\}\s*", "", svg, flags=re.DOTALL)
    (Path(__file__).parent.parent / "docs/optimize.svg").write_text(svg, encoding="utf-8")


if __name__ == "__main__":
    main()
