"use strict";
// A layered drawing of a few boxes. Names only ever become text nodes.

const MOST_BOXES = 16, MOST_OPERANDS = 8, MOST_LETTERS = 30;
const LETTER = 6.7, LINE = 14, GAP_X = 12, GAP_Y = 22;

function shape(name, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  element.append(...children);
  return element;
}

function clip(text) {
  const half = MOST_LETTERS / 2;
  return text.length > MOST_LETTERS ? `${text.slice(0, half)}…${text.slice(1 - half)}` : text;
}

// A vertex for each box, each value read from outside, and each result. Sources come first.
function vertices(boxes, short) {
  const all = [], makers = new Map(), read = new Set();
  const add = (kind, lines, title, sources) => {
    lines = lines.filter(Boolean).map(clip);
    const width = Math.max(1, ...lines.map((line) => line.length)) * LETTER + 16;
    all.push({ kind, lines, title, sources, width, height: lines.length * LINE + 8 });
    return all.at(-1);
  };
  const source = (name) => {
    // A literal has no short form, and is drawn beside each of its readers.
    if (short(name) === name) return add("value", [name], name, []);
    if (!makers.has(name)) makers.set(name, add("value", [short(name)], name, []));
    read.add(name);
    return makers.get(name);
  };
  const operands = (names) => names.filter(Boolean).slice(0, MOST_OPERANDS);
  for (const box of boxes) {
    const sources = operands(box.inputs).map(source);
    const lines = {
      constant: () => [short(box.outputs[0]), box.note],
      alias: () => ["used in place of", short(box.outputs[0])],
    }[box.kind]?.() ?? [box.op, box.note];
    const vertex = add(box.kind, lines, lineText(box), sources);
    for (const name of box.outputs) makers.set(name, vertex);
  }
  for (const box of boxes.filter(({ kind }) => kind === "node" || kind === "context")) {
    for (const name of operands(box.outputs)) {
      if (!read.has(name)) add("value", [short(name)], name, [makers.get(name)]);
    }
  }
  return all;
}

// Each vertex sits just above its first reader. An edge gets a waypoint in each layer it crosses.
function layered(all) {
  for (const vertex of all) vertex.level = 0;
  for (const vertex of [...all].reverse()) {
    for (const source of vertex.sources) source.level = Math.max(source.level, vertex.level + 1);
  }
  const layers = [];
  const enter = (vertex) => (layers[vertex.level] ??= []).push(vertex);
  for (const vertex of all) {
    enter(vertex);
    vertex.sources = vertex.sources.map((source) => {
      while (source.level > vertex.level + 1) {
        source = { level: source.level - 1, sources: [source], width: 0, height: 0 };
        enter(source);
      }
      return source;
    });
  }
  return layers;
}

// From the results upwards, each layer is ordered by where its readers are, and centred on them.
function place(layers) {
  const mean = (numbers) => numbers.reduce((a, b) => a + b, 0) / (numbers.length || 1);
  let bottom = 0;
  for (const layer of layers) {
    for (const vertex of layer) vertex.wish = mean(vertex.pulls ?? []);
    layer.sort((a, b) => a.wish - b.wish);
    let edge = -Infinity;
    for (const vertex of layer) {
      vertex.x = Math.max(vertex.wish, edge + vertex.width / 2);
      edge = vertex.x + vertex.width / 2 + GAP_X;
    }
    const drift = mean(layer.map((vertex) => vertex.x - vertex.wish));
    const height = Math.max(...layer.map((vertex) => vertex.height));
    for (const vertex of layer) {
      Object.assign(vertex, { x: vertex.x - drift, y: bottom - height / 2, band: height });
      vertex.sources.forEach((source, k) => (source.pulls ??= []).push(port(vertex, k)));
    }
    bottom -= height + GAP_Y;
  }
  return -bottom - GAP_Y;
}

function port(vertex, k) {
  return vertex.x + vertex.width * ((k + 1) / (vertex.sources.length + 1) - 0.5);
}

function edge(source, vertex, k) {
  const x = port(vertex, k), end = vertex.y - vertex.height / 2;
  const from = source.y + source.band / 2, to = vertex.y - vertex.band / 2;
  const middle = (from + to) / 2 - 2;
  const curve = `M${source.x} ${source.y + source.height / 2}V${from}` +
    `C${source.x} ${middle} ${x} ${middle} ${x} ${to - 4}V${end}`;
  return shape("path", { d: curve + (vertex.kind ? "m-3 -4l3 4l3 -4" : "") });
}

function figureOf({ kind, lines, title, x, y, width, height }) {
  const top = y - height / 2;
  const frame = shape("rect", { x: x - width / 2, y: top, width, height, rx: kind === "value" ? 11 : 4 });
  const labels = lines.map((line, k) => shape("text", { x, y: top + (k + 1) * LINE + 1 }, line));
  return shape("g", { class: kind }, shape("title", {}, title), frame, ...labels);
}

function picture(boxes, short, label) {
  const layers = layered(vertices(boxes.slice(-MOST_BOXES), short));
  const height = place(layers) + 4, all = layers.flat();
  const left = Math.min(...all.map((vertex) => vertex.x - vertex.width / 2)) - 2;
  const width = Math.max(...all.map((vertex) => vertex.x + vertex.width / 2)) + 2 - left;
  const viewBox = `${left} ${2 - height} ${width} ${height}`;
  return shape(
    "svg",
    { viewBox, width, height, class: "picture", role: "img", "aria-label": label },
    ...all.flatMap((vertex) => vertex.sources.map((source, k) => edge(source, vertex, k))),
    ...all.filter((vertex) => vertex.kind).map(figureOf),
  );
}

function lineText({ kind, op, note, name, inputs, outputs }) {
  if (kind === "constant") return `const ${outputs[0]} = ${note}`;
  if (kind === "alias") return `use ${inputs[0]} for ${outputs[0]}`;
  const list = (names) => names.map((value) => value || "_").join(", ");
  const made = outputs.length ? `${list(outputs)} = ` : "";
  return `${made}${op}(${list(inputs)})${note && ` {${note}}`}${name && `  # ${name}`}`;
}
