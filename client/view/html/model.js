// The recording, the selection, and what the three drawings share. Times are microseconds from the
// start. Names are strangers' text: they reach the page only through textContent and fillText.
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const facts = data.facts;
const SECOND = 1e6;
const LEFT = 190; // Pixels of labels beside the timelines.

// Tables are stored as flat lists of numbers, row after row.
function columns(flat, ...names) {
  const table = { count: flat.length / names.length };
  names.forEach((name, column) => {
    const values = (table[name] = new Float64Array(table.count));
    for (let row = 0; row < table.count; row++) values[row] = flat[row * names.length + column];
  });
  return table;
}

const samples = columns(data.samples, "time", "weight", "thread", "node");
for (let i = 1; i < samples.count; i++) {
  samples.time[i] += samples.time[i - 1];
  samples.weight[i] += samples.weight[i - 1];
}
const waits = columns(data.waits, "start", "end", "thread", "node", "rank", "flags");
const runs = columns(data.runs, "start", "end", "thread");
// A parent comes before its children. A negative frame is a process: its name is string -1 - frame.
const nodes = columns(data.nodes, "parent", "frame");
const frames = columns(data.frames, "name", "module", "kind");
const threads = columns(data.threads, "pid", "tid", "comm", "process", "host");
const text = (string) => data.strings[string] || "[unknown]";

// `who` is null, or a label and a flag for each thread.
const selection = { start: 0, end: data.lengthUs, who: null };
const isSelected = (thread) => !selection.who || selection.who.threads[thread];

function threadsWhere(label, test) {
  return { label, threads: Uint8Array.from({ length: threads.count }, (_, i) => test(i)) };
}

function firstSampleFrom(time) {
  let low = 0;
  for (let high = samples.count; low < high;) {
    const middle = (low + high) >> 1;
    if (samples.time[middle] < time) low = middle + 1;
    else high = middle;
  }
  return low;
}

const selectedSamples = () => [firstSampleFrom(selection.start), firstSampleFrom(selection.end)];
const fromUnix = (ns) => ns / 1000 - data.startUs;

// Time without a record, or with only part of one. It is hatched wherever it is drawn.
const toGaps = (list) =>
  list.map((gap) => ({
    start: fromUnix(gap.start_ns),
    end: fromUnix(gap.end_ns),
    share: gap.recorded_share,
  }));
const gaps = toGaps(facts.unrecorded);
const gapsOf = (event) => toGaps(facts.coverage.find((it) => it.event === event)?.unrecorded ?? []);
const gapAt = (time) => gaps.find((gap) => gap.start <= time && time < gap.end);
const gapWords = (share) =>
  share > 0 ? `${clamp(Math.round(100 * share), 1, 99)}% recorded` : "not recorded";

// How much of a span of time the gaps leave, from 0 to 1.
function recordedShare(list, start, end) {
  const missing = (gap) =>
    Math.max(Math.min(gap.end, end) - Math.max(gap.start, start), 0) * (1 - gap.share);
  return 1 - list.reduce((sum, gap) => sum + missing(gap), 0) / (end - start);
}

function hatching(pen, gap) {
  const tile = Object.assign(document.createElement("canvas"), { width: 6, height: 6 });
  const tilePen = tile.getContext("2d");
  tilePen.fillStyle = gap.share > 0 ? "#5c647355" : "#5c6473bb";
  for (let i = 0; i < 6; i++) tilePen.fillRect(i, 5 - i, 1, 1);
  return pen.createPattern(tile, "repeat");
}

const zoneAt = (time) =>
  facts.zones.findLast((zone) => fromUnix(zone.start_ns) <= time) ?? facts.zones[0];

function dateAndTime(time) {
  return new Date((data.startUs + time) / 1000 + zoneAt(time).offset_s * 1000).toISOString();
}

const timeOfDay = (time, digits) => dateAndTime(time).slice(11, digits > 0 ? 20 + digits : 19);

// As profview prints a time and reads it back: with its date and offset where it could come twice.
function clock(time, digits = 3) {
  const date = data.lengthUs >= 23 * 3600 * SECOND ? dateAndTime(time).slice(0, 11) : "";
  if (facts.zones.length === 1) return date + timeOfDay(time, digits);
  const offsetS = zoneAt(time).offset_s;
  const offset = new Date(Math.abs(offsetS) * 1000).toISOString().slice(11, 16);
  return `${date}${timeOfDay(time, digits)}${offsetS < 0 ? "-" : "+"}${offset}`;
}

function duration(us) {
  if (us < 1000) return `${Math.round(us)} µs`;
  if (us < SECOND) return `${Math.round(us / 1000)} ms`;
  const seconds = Math.round(us / SECOND);
  if (seconds < 60) return `${(us / SECOND).toFixed(1)} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
  return `${Math.floor(seconds / 3600)} h ${Math.floor(seconds / 60) % 60} min`;
}

// Sizes and clears a canvas, and returns its context, which measures in CSS pixels.
function prepare(canvas, height) {
  canvas.style.height = `${height}px`;
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = "12px system-ui, sans-serif";
  pen.textBaseline = "middle";
  return pen;
}

function write(pen, label, x, y, width, colour = "#1f2430") {
  let shown = label.slice(0, width / 3);
  for (let keep = shown.length; keep > 0 && pen.measureText(shown).width > width;) {
    keep = Math.min(keep - 1, Math.floor((keep * width) / pen.measureText(shown).width));
    shown = `${label.slice(0, keep)}…`;
  }
  pen.fillStyle = colour;
  pen.fillText(shown, x, y);
}

// Labels round clock times from START to END. PLACE gives a time's x.
function drawAxis(pen, start, end, place, y, leastStep = 0) {
  const steps = [1e3, 5e3, 2e4, 1e5, 5e5, 1e6, 2e6, 5e6, 1e7, 3e7, 6e7, 12e7, 3e8, 9e8, 36e8];
  const least = Math.max(((end - start) * 110) / (place(end) - place(start)), leastStep);
  const step = steps.find((size) => size >= least) ?? Math.ceil(least / 36e8) * 36e8;
  const first = Math.ceil((data.startUs + start) / step) * step - data.startUs;
  for (let time = first; time < end; time += step) {
    if (place(time) + 80 > place(end)) break;
    write(pen, timeOfDay(time, step < SECOND ? 3 : 0), place(time) + 4, y, 100, "#5c6473");
    pen.fillRect(place(time), y - 7, 1, 14);
  }
}

function onHover(canvas, describe) {
  const tip = byId("tip");
  canvas.addEventListener("pointermove", (event) => {
    tip.textContent = describe(event.offsetX, event.offsetY) ?? "";
    tip.hidden = !tip.textContent;
    tip.style.left = `${Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20)}px`;
    tip.style.top = `${Math.min(event.clientY + 16, innerHeight - tip.offsetHeight - 4)}px`;
  });
  canvas.addEventListener("pointerleave", () => (tip.hidden = true));
}

// Calls HANDLE with the event that began a drag, the latest, and whether that ended it.
function onDrag(canvas, handle) {
  let from = null;
  const place = (event) => ({ x: event.offsetX, y: event.offsetY });
  canvas.addEventListener("pointerdown", (event) => {
    from = place(event);
    canvas.setPointerCapture(event.pointerId);
  });
  canvas.addEventListener("pointermove", (event) => from && handle(from, place(event), false));
  canvas.addEventListener("pointercancel", () => (from = null));
  canvas.addEventListener("pointerup", (event) => {
    if (from) handle(from, place(event), true);
    from = null;
  });
}

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
