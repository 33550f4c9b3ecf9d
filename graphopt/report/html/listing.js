// The list of changes: search, filter and paging. Only the page on show is in the document.

const PAGE = 20;
const byId = (id) => document.getElementById(id);
const figures = (number) => number.toLocaleString("en");

function element(name, className, ...children) {
  const result = Object.assign(document.createElement(name), { className });
  result.append(...children);
  return result;
}

function decode(strings, [group, place, detail, before, after, short]) {
  const string = (number) => strings[number];
  const box = (fields) => {
    const [kind, op, note, name] = fields.slice(0, 4).map(string);
    return { kind, op, note, name, inputs: fields[4].map(string), outputs: fields[5].map(string) };
  };
  const forms = new Map(short.map((pair) => pair.map(string)));
  return {
    group: string(group), place: string(place), detail: string(detail),
    before: before.map(box), after: after.map(box), short: (name) => forms.get(name) ?? name,
  };
}

function side(item, which, label) {
  const boxes = item[which];
  const part = boxes.length > MOST_BOXES ? ` (the last ${MOST_BOXES} of ${figures(boxes.length)})` : "";
  const content = boxes.length ? picture(boxes, item.short, label) : element("p", "dim", "nothing");
  return element("figure", which, element("figcaption", "dim", label + part), content);
}

function card(item, index) {
  const title = element("h3", "", item.group, element("span", "dim", ` #${index + 1} · ${item.place}`));
  const result = element("article", "", title);
  if (item.detail) result.append(element("p", "detail", item.detail));
  if (!item.before.length && !item.after.length) return result;
  const text = element("details", "", element("summary", "dim", "As text, with full names"));
  const fill = () => {
    for (const [which, sign] of [["before", "-"], ["after", "+"]]) {
      for (const box of item[which].filter(({ kind }) => kind !== "context")) {
        text.append(element("div", `line ${which}`, `${sign} ${lineText(box)}`));
      }
    }
  };
  text.addEventListener("toggle", fill, { once: true });
  const sides = element("div", "sides", side(item, "before", "Before"), side(item, "after", "After"));
  result.append(sides, text);
  return result;
}

function start({ strings, items }) {
  const search = byId("search"), group = byId("group"), list = byId("items");
  const lowered = strings.map((string) => string.toLowerCase());
  let matches = [], first = 0;

  function show(from) {
    first = from;
    const shown = matches.slice(first, first + PAGE);
    list.replaceChildren(...shown.map((index) => card(decode(strings, items[index]), index)));
    byId("status").textContent = shown.length
      ? `${figures(first + 1)}–${figures(first + shown.length)} of ${figures(matches.length)}`
      : "No change matches";
    // A disabled button would drop the keyboard's focus.
    byId("previous").ariaDisabled = first === 0;
    byId("next").ariaDisabled = first + PAGE >= matches.length;
  }

  function filter() {
    const terms = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const hits = terms.map((term) => lowered.map((string) => string.includes(term)));
    const holds = (hit, part) => (Array.isArray(part) ? part.some((p) => holds(hit, p)) : hit[part]);
    const mentions = (hit, [group, place, detail, before, after]) =>
      holds(hit, [group, place, detail]) || [before, after].some((boxes) => boxes.some((box) => holds(hit, box.slice(1))));
    matches = [];
    items.forEach((item, index) => {
      const chosen = !group.value || strings[item[0]] === group.value;
      if (chosen && hits.every((hit) => mentions(hit, item))) matches.push(index);
    });
    show(0);
  }

  const reveal = () => list.parentElement.scrollIntoView();
  for (const [id, step] of [["previous", -PAGE], ["next", PAGE]]) {
    byId(id).addEventListener("click", () => {
      if (matches[first + step] === undefined) return;
      show(first + step);
      reveal();
    });
  }
  for (const button of document.querySelectorAll("[data-group]")) {
    button.addEventListener("click", () => {
      [search.value, group.value] = ["", button.dataset.group];
      filter();
      group.focus();
      reveal();
    });
  }
  search.addEventListener("input", filter);
  group.addEventListener("change", filter);
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target === search || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    search.focus();
    reveal();
  });
  filter();
}

if (byId("data")) start(JSON.parse(byId("data").textContent));
