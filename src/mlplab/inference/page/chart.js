// A series' history, its forecast and the band around that, as SVG.

const [WIDTH, HEIGHT, LEFT, BOTTOM, TOP] = [360, 190, 6, 20, 16];

function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  Object.entries(attributes).forEach(([name, value]) => node.setAttribute(name, value));
  node.append(...children);
  return node;
}

export function chart({ times, history, prediction, lower = [], upper = [] }, shown) {
  const values = [...history, ...prediction, ...lower, ...upper].filter((value) => value !== null);
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const x = (at) => LEFT + ((WIDTH - 2 * LEFT) * at) / Math.max(times.length - 1, 1);
  const y = (value) => TOP + (HEIGHT - BOTTOM - TOP) * (high > low ? (high - value) / (high - low) : 0.5);
  // A blank breaks the line, and a value between two blanks is a dot.
  const path = (own, first) =>
    own.map((value, at) => (value === null ? "" : `${own[at - 1] == null ? "M" : "L"}${x(first + at)},${y(value)}h0`)).join("");
  const ahead = history.length;
  const edge = (own) => own.map((value, at) => `${x(ahead + at)},${y(value)}`);
  const label = (text, attributes) => shape("text", attributes, text);
  return shape(
    "svg",
    { class: "chart", viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": "The history and the forecast" },
    ...[low, high].map((value) => shape("path", { class: "rule", d: `M0,${y(value)}H${WIDTH}` })),
    shape("polygon", { class: "band", points: [...edge(upper), ...edge(lower).reverse()].join(" ") }),
    shape("path", { class: "history", d: path(history, 0) }),
    shape("path", { class: "forecast", d: path(prediction, ahead) }),
    ...[low, high].map((value) => label(shown(value), { x: 0, y: y(value) - 4 })),
    label(times[0], { x: 0, y: HEIGHT - 4 }),
    label(times.at(-1), { x: WIDTH, y: HEIGHT - 4, "text-anchor": "end" }),
  );
}
