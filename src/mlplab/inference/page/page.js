// Names, labels and cells reach the page only as text nodes, never as markup.

import { chart } from "./chart.js";

const MOST_BARS = 12;
const $ = (id) => document.getElementById(id);
const model = await (await fetch("model")).json();
const lags = model.series?.window || model.inputs.length;
const turns = new Map();

function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

const note = (text) => element("p", { className: "note" }, text);
const shown = (value) => value.toLocaleString("en", Math.abs(value) < 1000 ? { maximumSignificantDigits: 5 } : { maximumFractionDigits: 1 });

async function post(path, body) {
  const response = await fetch(path, { method: "POST", body }).catch(() => {
    throw new Error("The server does not answer. Is mlplab serve still running?");
  });
  if (response.ok) return response;
  const faults = (await response.json().catch(() => ({}))).detail ?? [{ msg: response.statusText, loc: [] }];
  throw new Error(faults.map((fault) => fault.msg).join(" "), { cause: faults.map((fault) => fault.loc.at(-1)) });
}

// Fills `place` with what `work` returns, or with its error, unless a later request has overtaken it.
async function show(place, work) {
  const turn = {};
  turns.set(place, turn);
  const nodes = await work().catch((error) => [element("p", { className: "fault", role: "alert" }, error.message)]);
  if (turns.get(place) === turn) place.replaceChildren(...nodes);
}

function describe(row, counts) {
  const several = model.targets.length > 1;
  const answers = model.prediction_columns.map((name, at) => {
    const value = row[name] ?? "No forecast";
    const caption = several ? [element("span", { className: "note" }, model.targets[at].name)] : [];
    const own = (column) => row[several ? `${column}_${model.targets[at].name}` : column];
    const remarks = [
      model.exposure && `for each unit of ${model.exposure}`,
      own("lower") != null && `${$("level").selectedOptions[0].text} interval: ${shown(own("lower"))} to ${shown(own("upper"))}`,
    ].filter(Boolean).map((text) => element("span", { className: "note" }, text));
    return element("p", { className: "answer" }, ...caption, typeof value === "number" ? shown(value) : value, ...remarks);
  });
  let shares = model.probability_columns.map((name, at) => {
    const label = model.targets[several ? at : 0].categories[several ? 1 : at];
    const chosen = row[model.prediction_columns[several ? at : 0]] === label;
    return { label: several ? `${model.targets[at].name}: ${label}` : label, share: row[name], chosen };
  });
  if (!several && shares.length > MOST_BARS) shares = shares.sort((a, b) => b.share - a.share).slice(0, MOST_BARS);
  const quantiles = model.quantile_columns.map((name) => note(`${name.replaceAll("_", " ")}: ${shown(row[name])}`));
  const why = model.targets.flatMap((target) => effects(row, target, several ? `_${target.name}` : ""));
  return [...answers, element("div", { className: "bars" }, ...shares.flatMap(bar)), ...quantiles, ...cellNotes(counts), ...why];
}

// Draws the largest effects to either side of a middle line, and the sum of the others.
function effects(row, target, suffix) {
  const baseline = row[`baseline${suffix}`];
  if (baseline == null) return [];
  const all = model.inputs.map(({ name }) => [name, row[`effect${suffix}_${name}`]]).sort((a, b) => Math.abs(b[1]) - Math.abs(a[1]));
  const rest = all.length > MOST_BARS ? all.splice(MOST_BARS - 1) : [];
  if (rest.length) all.push([`${rest.length} others`, rest.reduce((sum, [, effect]) => sum + effect, 0)]);
  const largest = Math.max(...all.map(([, effect]) => Math.abs(effect))) || 1;
  const decimals = Math.min(Math.max(2 - Math.floor(Math.log10(largest)), 0), 20);
  const bars = all.flatMap(([name, effect]) => {
    const filled = element("div", { className: effect < 0 ? "bar down" : "bar chosen" });
    const width = (50 * Math.abs(effect)) / largest;
    Object.assign(filled.style, { width: `${width}%`, marginLeft: `${effect < 0 ? 50 - width : 50}%` });
    const text = effect.toLocaleString("en", { signDisplay: "exceptZero", minimumFractionDigits: decimals, maximumFractionDigits: decimals });
    return [element("span", {}, name), element("div", { className: "track" }, filled), element("span", { className: "share" }, text)];
  });
  const label = target.categories.length > 2 ? row.prediction : target.categories[1];
  const what = label === undefined ? target.name : `the log-odds of ${label}${suffix && ` in ${target.name}`}`;
  return [
    element("h3", {}, `What moves ${what}`),
    element("div", { className: "bars effects" }, ...bars),
    note(`These add to a baseline of ${shown(baseline)}.`),
  ];
}

// Draws one of the series at a time, above its first forecasts.
function forecasts(charts) {
  const place = element("div");
  const draw = (own) => {
    const band = (at) => (own.lower ? ` (${shown(own.lower[at])} to ${shown(own.upper[at])})` : "");
    const steps = own.prediction.slice(0, MOST_BARS).map((value, at) => note(`${own.times[own.history.length + at]}: ${shown(value)}${band(at)}`));
    const read = note(`From ${own.values.toLocaleString("en")} value${own.values === 1 ? "" : "s"}.`);
    place.replaceChildren(element("p", { className: "answer" }, shown(own.prediction[0])), read, chart(own, shown), element("div", { className: "steps" }, ...steps));
  };
  const drawn = charts.filter((own) => own.values);
  const choice = element("select", { ariaLabel: "Series", hidden: drawn.length < 2 }, ...drawn.map(({ name }) => new Option(name)));
  choice.onchange = () => draw(drawn[choice.selectedIndex]);
  if (drawn.length) choice.onchange();
  return [choice, place];
}

function questions(explain) {
  const ahead = model.is_series && ($("ahead").value || model.series.horizon);
  const interval = !(ahead > model.series?.horizon) && $("level").value; // a band reaches as far as the horizon
  return Object.entries({ interval, explain, ahead }).filter(([, value]) => value);
}

function setUpQuestions() {
  const levels = [0.5, 0.8, 0.9, 0.95, 0.99].filter((level) => level <= model.highest_interval);
  const usual = levels.findLast((level) => level <= 0.9);
  $("level").append(...levels.map((level) => new Option(`${100 * level}%`, level, false, level === usual)));
  $("level").onchange = $("ahead").onchange = () => {
    if ($("result").querySelector(".answer") && !(model.is_series && $("file").files.length)) $("form").requestSubmit();
    $("file").onchange();
  };
  $("ahead").value = model.series?.horizon ?? "";
  $("steps").hidden = !model.is_series;
  $("levels").hidden = !levels.length;
  $("explaining").hidden = !model.explains || Boolean(model.image);
}

function bar({ label, share, chosen }) {
  const filled = element("div", { className: chosen ? "bar chosen" : "bar" });
  filled.style.width = `${100 * share}%`;
  return [
    element("span", {}, label),
    element("div", { className: "track" }, filled),
    element("span", { className: "share" }, `${(100 * share).toFixed(1)}%`),
  ];
}

function cellNotes({ unknown, outside }) {
  const counted = (text, counts) => {
    const columns = Object.entries(counts).map(([name, count]) => `${name} (${count})`);
    return columns.length ? [note(`${text}: ${columns.join(", ")}.`)] : [];
  };
  return [
    ...counted("Categories unseen or rare in training count as unknown", unknown),
    ...counted("Values well outside the training range make a prediction unreliable", outside),
  ];
}

function control(column) {
  if (column.clock) return element("input", { placeholder: "18:40:00" });
  if (column.kind === "number") return element("input", { type: "number", step: "any" });
  if (column.kind === "date") return element("input", { placeholder: "2024-01-31" });
  if (column.kind === "text") return element("textarea", { rows: 3 });
  if (column.categories.length > 1000) return element("input", { placeholder: column.categories[0] });
  const words = column.kind === "boolean" ? column.words : column.categories;
  return element("select", {}, ...["", ...words].map((word) => new Option(word, word)));
}

const field = (label, input) => element("label", { className: "field" }, element("span", {}, label), input);

function setUpForm() {
  const controls = new Map(model.inputs.map((column) => [column.name, control(column)]));
  const history = element("textarea", { rows: 6, required: true });
  const target = model.targets[0].name;
  const read = (input) => (input.value === "" ? null : input.type === "number" ? input.valueAsNumber : input.value);
  const rows = () =>
    model.is_series
      ? history.value.trim().split(/\s*[;\n]\s*|,?\s+/).map((value) => ({ [target]: value }))
      : [Object.fromEntries([...controls].map(([name, input]) => [name, read(input)]))];

  if (model.is_series) {
    $("entry").querySelector("h2").textContent = "One series";
    $("fields").append(field(`The last ${lags} or more values of ${target}, the oldest first`, history));
    $("hint").textContent = "Separate them by spaces or lines.";
  } else {
    const label = (column) => (column.unit ? `${column.name} (${column.unit})` : column.name);
    $("fields").append(...model.inputs.map((column) => field(label(column), controls.get(column.name))));
  }
  $("form").onsubmit = async (event) => {
    event.preventDefault();
    controls.forEach((input) => input.removeAttribute("aria-invalid"));
    await show($("result"), async () => {
      const response = await post(`predict?${new URLSearchParams(questions(model.explains))}`, JSON.stringify({ rows: rows() })).catch((error) => {
        error.cause?.forEach((name) => controls.get(name)?.setAttribute("aria-invalid", "true"));
        throw error;
      });
      const { predictions, charts, notes, ...counts } = await response.json();
      return charts ? [...forecasts(charts), ...notes.map(note)] : describe(predictions[0], counts);
    });
    $("outcome").scrollIntoView({ block: "nearest" });
  };
  const known = model.series?.known.map(({ name }) => name).join(", ");
  $("entry").hidden = Boolean(known);
  $("result").append(note(known ? `Choose a file with the history, and a row for each step ahead with ${known}.` : "Fill in the form and press Predict."));
}

async function upload(file, answer) {
  if (file.size > model.most_bytes) throw new Error(`${file.name} is too large. Split it, or use mlplab predict.`);
  const body = new FormData();
  body.append("file", file);
  const settings = [...new FormData($("settings"))].filter(([, value]) => value);
  return post(`predict/file?${new URLSearchParams([...settings, ...questions($("explain").checked), ["answer", answer]])}`, body);
}

async function describePicture(file) {
  const { rows, pixels, ...counts } = await (await upload(file, "preview")).json();
  const { width, height, brightest } = model.image;
  const canvas = element("canvas", { width, height });
  const greys = pixels.flatMap((pixel) => [...Array(3).fill((255 * pixel) / brightest), 255]);
  canvas.getContext("2d").putImageData(new ImageData(new Uint8ClampedArray(greys), width), 0, 0);
  return [element("div", { className: "seen note" }, "The model sees", canvas), ...describe(rows[0], counts)];
}

async function describeTable(file) {
  const { count, columns, inputs, rows, notes, moved, charts, ...counts } = await (await upload(file, "preview")).json();
  if (charts) show($("result"), async () => forecasts(charts));
  const outputs = columns.slice(inputs);
  const order = [...new Set([...outputs, ...columns])];
  const cell = (name, value) =>
    typeof value === "number"
      ? element("td", { className: "number" }, model.probability_columns.includes(name) ? value.toFixed(4) : shown(value))
      : element("td", {}, value ?? "");
  const head = order.map((name) => element("th", { className: outputs.includes(name) ? "output" : "" }, name));
  const body = rows.map((row) => element("tr", {}, ...order.map((name) => cell(name, row[name]))));
  const download = element("button", { id: "download", type: "button" }, "Download CSV");
  download.onclick = () =>
    save(file).catch((error) => download.after(element("span", { className: "fault" }, error.message)));
  const extent = `${count.toLocaleString("en")} row${count === 1 ? "" : "s"}${count > rows.length ? `; the first ${rows.length} are shown` : ""}`;
  return [
    element("p", {}, download, element("span", { className: "note" }, extent)),
    ...notes.map(note),
    ...moved.slice(0, MOST_BARS).map(({ column, change }) => element("p", { className: "note fault" }, `${column} has moved: ${change}.`)),
    ...cellNotes(counts),
    element("div", { className: "scroll" }, element("table", {}, element("tr", {}, ...head), ...body)),
  ];
}

async function save(file) {
  // Without the byte-order mark, Excel would misread every letter beyond ASCII.
  const href = URL.createObjectURL(new Blob(["\ufeff", await (await upload(file, "csv")).blob()], { type: "text/csv" }));
  element("a", { href, download: "predictions.csv" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

function setUpUpload() {
  const table = `CSV, Excel or Parquet, up to ${model.most_bytes / 2 ** 20} MiB and ${model.most_file_rows.toLocaleString("en")} rows`;
  $("accepts").textContent = model.image ? "A picture of any size, or a table of pixels" : table;
  $("reading").hidden = Boolean(model.image);
  $("file").onchange = $("settings").onchange = $("explain").onchange = async () => {
    const [file] = $("file").files;
    if (!file) return;
    if (model.image && file.type.startsWith("image/")) {
      await show($("result"), () => describePicture(file));
      $("outcome").scrollIntoView({ block: "nearest" });
    } else {
      $("table").replaceChildren(note("Reading…"));
      await show($("table"), () => describeTable(file));
    }
  };
}

function setUpPad() {
  const pad = $("pad");
  const pen = Object.assign(pad.getContext("2d"), { lineWidth: 18, lineCap: "round", lineJoin: "round" });
  const place = (event) => [event.offsetX, event.offsetY].map((offset) => (offset * pad.width) / pad.clientWidth);
  let last = null;
  const draw = (event) => {
    pen.beginPath();
    pen.moveTo(...last);
    pen.lineTo(...(last = place(event)));
    pen.stroke();
  };
  pad.onpointerdown = (event) => {
    pad.setPointerCapture(event.pointerId);
    last = place(event).map((position) => position + 0.1); // a line of no length would leave no dot
    draw(event);
  };
  pad.onpointermove = (event) => last && draw(event);
  pad.onpointerup = pad.onpointercancel = () => {
    if (last) pad.toBlob((blob) => show($("result"), () => describePicture(new File([blob], "drawing.png"))));
    last = null;
  };
  $("clear").onclick = () => {
    Object.assign(pen, { fillStyle: "#fff" }).fillRect(0, 0, pad.width, pad.height);
    show($("result"), async () => [note("Draw on the pad, or choose a picture.")]);
  };
  $("clear").click();
  $("drawing").hidden = false;
}

const targets = model.targets.map((column) => column.name).join(", ");
const inputs = `${lags} ${model.is_series ? "earlier value" : "column"}${lags === 1 ? "" : "s"}`;
document.title = $("title").textContent = `${model.is_series ? "Forecast" : "Predict"} ${targets}`;
$("about").textContent = `An mlplab model of ${model.image ? `${model.image.width} × ${model.image.height} pixels` : inputs}.`;
(model.image ? setUpPad : setUpForm)();
setUpUpload();
setUpQuestions();
