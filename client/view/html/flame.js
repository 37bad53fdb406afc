// The selected samples or waits by stack, callers above callees.
const flame = (() => {
  const canvas = byId("flame");
  const HEIGHT = 18,
    MAX_ROWS = 600,
    MAX_CALLERS = 12,
    KERNEL = 2;
  const totals = new Float64Array(nodes.count),
    counts = new Float64Array(nodes.count);
  const firstChild = new Uint32Array(nodes.count),
    nextSibling = new Uint32Array(nodes.count);
  for (let node = nodes.count - 1; node > 0; node--) {
    nextSibling[node] = firstChild[nodes.parent[node]];
    firstChild[nodes.parent[node]] = node;
  }
  let zoom = 0,
    boxes = [],
    matches = new Uint8Array(nodes.count);
  let found = null; // While there is a search: whether each node's stack has a match.

  function name(node) {
    const frame = nodes.frame[node];
    if (node === 0) return "all";
    if (frame < 0) return text(-1 - frame);
    if (frames.name[frame] || !frames.module[frame]) return text(frames.name[frame]);
    return `[unknown] ${text(frames.module[frame])}`;
  }

  function callers(node) {
    const names = [];
    for (
      ;
      nodes.frame[node] >= 0 && node !== 0 && names.length < MAX_CALLERS;
      node = nodes.parent[node]
    )
      names.push(name(node));
    return names.join(" < ");
  }

  const onCpu = () => byId("mode").value === "samples";
  const percent = (weight) => `${((100 * weight) / (totals[0] || 1)).toFixed(1)}%`;

  function amount(node) {
    const scale = onCpu() ? data.oneIn : 1;
    const weight =
      onCpu() && !facts.is_cpu
        ? `${totals[node] * scale} events`
        : duration((totals[node] * scale) / 1000);
    const count = `${scale > 1 ? "about " : ""}${counts[node] * scale}`;
    return `${weight} in ${count} ${onCpu() ? "sample" : "wait"}${counts[node] === 1 ? "" : "s"}`;
  }

  function sum() {
    totals.fill(0);
    counts.fill(0);
    const add = (table, i, weight) => {
      if (weight <= 0 || !isSelected(table.thread[i])) return;
      totals[table.node[i]] += weight;
      counts[table.node[i]]++;
    };
    const [first, end] = selectedSamples(),
      mode = byId("mode").value;
    for (let i = first; i < end && mode === "samples"; i++) add(samples, i, samples.weight[i]);
    for (let i = 0; i < waits.count && mode !== "samples"; i++) {
      const us = Math.min(waits.end[i], selection.end) - Math.max(waits.start[i], selection.start);
      if (mode === "waits" || waits.rank[i] === 0) add(waits, i, us * 1000);
    }
    for (let node = nodes.count - 1; node > 0; node--) {
      totals[nodes.parent[node]] += totals[node];
      counts[nodes.parent[node]] += counts[node];
    }
    while (zoom !== 0 && totals[zoom] === 0) zoom = nodes.parent[zoom];
  }

  function search() {
    const wanted = byId("search").value.toLowerCase(),
      known = new Map();
    found = wanted ? new Uint8Array(nodes.count) : null;
    matches.fill(0);
    for (let node = 1; node < nodes.count && found; node++) {
      const frame = nodes.frame[node];
      if (!known.has(frame)) known.set(frame, name(node).toLowerCase().includes(wanted));
      matches[node] = known.get(frame);
      found[node] = matches[node] | found[nodes.parent[node]];
    }
  }

  // A stack counts once, however many of its frames match.
  function showMatched() {
    let weight = 0;
    for (let node = 1; node < nodes.count && found; node++)
      if (matches[node] && !found[nodes.parent[node]]) weight += totals[node];
    byId("matched").textContent = found ? `${percent(weight)} matched` : "";
  }

  function layOut(width) {
    const path = [];
    for (let node = zoom; node !== 0; node = nodes.parent[node]) path.unshift(nodes.parent[node]);
    if (path.length > MAX_CALLERS) path.splice(2, path.length - MAX_CALLERS);
    boxes = [...path, zoom].map((node, row) => ({ node, row, x: 0, width }));
    for (let i = path.length; i < boxes.length; i++) {
      const { node, row } = boxes[i],
        children = [];
      for (let child = firstChild[node]; child !== 0 && row < MAX_ROWS; child = nextSibling[child])
        if (totals[child] > 0 && totals[child] * width >= totals[zoom] / 2) children.push(child);
      let x = boxes[i].x;
      for (const child of children.sort((a, b) => totals[b] - totals[a])) {
        boxes.push({ node: child, row: row + 1, x, width: (totals[child] / totals[zoom]) * width });
        x += boxes.at(-1).width;
      }
    }
  }

  function colour(node) {
    const frame = nodes.frame[node],
      shade = (frame * 37) % 23;
    if (matches[node]) return "#e879f9";
    if (node === 0 || frame < 0) return "#d5dbe6";
    if (!frames.name[frame]) return "#e4e0d8";
    if (frames.kind[frame] === KERNEL) return `hsl(${150 + shade} 40% ${72 + shade / 3}%)`;
    return `hsl(${(onCpu() ? 20 : 200) + shade} 90% ${70 + shade / 3}%)`;
  }

  function paint() {
    layOut(canvas.clientWidth);
    const pen = prepare(canvas, Math.max(boxes.at(-1).row + 1, 12) * HEIGHT);
    for (const { node, row, x, width } of boxes) {
      pen.fillStyle = colour(node);
      pen.fillRect(x, row * HEIGHT, width > 2 ? width - 1 : width, HEIGHT - 1);
      const label = node === 0 ? `all: ${amount(0)}` : name(node);
      if (width > 24) write(pen, label, x + 3, (row + 0.5) * HEIGHT, width - 6);
    }
  }

  const boxAt = (x, y) =>
    boxes.find((box) => box.row === Math.floor(y / HEIGHT) && x >= box.x && x < box.x + box.width);

  canvas.addEventListener("click", (event) => {
    zoom = boxAt(event.offsetX, event.offsetY)?.node ?? zoom;
    paint();
  });
  onHover(canvas, (x, y) => {
    const node = boxAt(x, y)?.node;
    if (node === undefined) return null;
    const module = node !== 0 && frames.module[nodes.frame[node]];
    return `${name(node)}\n${module ? `${text(module)}\n` : ""}${percent(totals[node])}: ${amount(node)}`;
  });
  byId("search").addEventListener("input", () => {
    search();
    select({});
  });

  function draw(unzoom) {
    if (unzoom) zoom = 0;
    sum();
    showMatched();
    paint();
  }
  return {
    draw,
    callers,
    found: () => found,
    amount: () => amount(0),
    boxes: () => boxes.map((box) => ({ ...box, name: name(box.node) })),
  };
})();
