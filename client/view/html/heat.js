// The whole recording, with time running down each column and then to the right, so that a stall of
// a few hundred milliseconds is a visible streak even in fifteen minutes.
const heat = (() => {
  const canvas = byId("heat");
  const ROWS = 50,
    ROW_HEIGHT = 3,
    TOP = 20,
    MARGIN = 50;
  const columnUs = Math.ceil(data.lengthUs / SECOND / 1200) * SECOND;
  const cellUs = columnUs / ROWS;
  const origin = -(data.startUs % SECOND);
  const columnCount = Math.ceil((data.lengthUs - origin) / columnUs);
  let counts = null,
    countedFor = [],
    top = 1;

  const cellOf = (time) => Math.floor((time - origin) / cellUs);
  const columnWidth = () => (canvas.clientWidth - MARGIN) / columnCount;
  const columnX = (column) => Math.round(MARGIN + column * columnWidth());

  function cellAt({ x, y }) {
    const column = clamp(Math.floor((x - MARGIN) / columnWidth()), 0, columnCount - 1);
    return column * ROWS + clamp(Math.floor((y - TOP) / ROW_HEIGHT), 0, ROWS - 1);
  }

  function count() {
    const found = flame.found();
    counts = new Float64Array(columnCount * ROWS);
    countedFor = [selection.who, found];
    for (let i = 0; i < samples.count; i++) {
      if (!isSelected(samples.thread[i]) || (found && !found[samples.node[i]])) continue;
      // A sample's time is shared with the cell before, or the sampling rate would draw stripes.
      const cell = cellOf(samples.time[i]),
        weight = samples.weight[i] * data.oneIn;
      const insideUs = samples.time[i] - origin - cell * cellUs;
      const share =
        facts.is_cpu && cell > 0 ? Math.min((insideUs * 1000) / samples.weight[i], 1) : 1;
      counts[cell] += weight * share;
      if (share < 1) counts[cell - 1] += weight * (1 - share);
    }
    top = counts.reduce((a, b) => Math.max(a, b), 1);
  }

  // Calls PAINT with the rectangles that make up a span of time.
  function eachPart(start, end, paint) {
    const first = Math.max(cellOf(start), 0),
      last = cellOf(Math.max(end - 1, start));
    for (let column = Math.floor(first / ROWS); column * ROWS <= last; column++) {
      const from = Math.max(first - column * ROWS, 0),
        to = Math.min(last - column * ROWS + 1, ROWS);
      const width = columnX(column + 1) - columnX(column);
      paint(columnX(column), TOP + from * ROW_HEIGHT, width, (to - from) * ROW_HEIGHT);
    }
  }

  function draw(start = selection.start, end = selection.end) {
    if (countedFor[0] !== selection.who || countedFor[1] !== flame.found()) count();
    const pen = prepare(canvas, TOP + ROWS * ROW_HEIGHT + 18);
    const shades = Array.from({ length: 33 }, (_, i) => `hsl(${45 - i} 80% ${94 - i * 1.35}%)`);
    pen.fillStyle = "#f6f7fa";
    eachPart(0, data.lengthUs, (...box) => pen.fillRect(...box));
    counts.forEach((value, cell) => {
      if (value === 0) return;
      const column = Math.floor(cell / ROWS);
      pen.fillStyle = shades[Math.round((32 * value) / top)];
      pen.fillRect(
        columnX(column),
        TOP + (cell % ROWS) * ROW_HEIGHT,
        columnX(column + 1) - columnX(column),
        ROW_HEIGHT,
      );
    });
    for (const gap of gaps) {
      pen.fillStyle = hatching(pen, gap);
      eachPart(gap.start, gap.end, (...box) => pen.fillRect(...box));
    }
    pen.fillStyle = "#5c647366";
    for (const loss of sampleLosses)
      eachPart(fromUnix(loss.start_ns), Math.min(fromUnix(loss.end_ns), data.lengthUs), (...box) =>
        pen.fillRect(...box),
      );
    pen.fillStyle = ((end - start) / columnUs) * columnWidth() > 20 ? "#1d4ed838" : "#1d4ed8a0";
    if (start > 0 || end < data.lengthUs)
      eachPart(start, end, (x, y, width, height) => pen.fillRect(x, y, Math.max(width, 2), height));

    const place = (time) => MARGIN + ((time - origin) / columnUs) * columnWidth();
    drawAxis(
      pen,
      origin,
      origin + columnCount * columnUs,
      place,
      TOP + ROWS * ROW_HEIGHT + 9,
      SECOND,
    );
    write(pen, "+0", 0, TOP + 6, MARGIN, "#5c6473");
    write(pen, `+${duration(columnUs)}`, 0, TOP + ROWS * ROW_HEIGHT - 6, MARGIN, "#5c6473");
    drawPointers(pen);
  }

  // Each label has the room up to the next pointer.
  function drawPointers(pen) {
    const pointer = (ns, label, colour) => ({
      x: columnX(Math.floor(cellOf(fromUnix(ns)) / ROWS) + 0.5),
      label,
      colour,
    });
    const pointers = [
      ...facts.marks.map((mark) => pointer(mark.time_ns, visible(mark.text), "#047857")),
      ...facts.changes
        .map((change, i) => pointer(change.start_ns, `${i + 1}`, "#1f2430"))
        .reverse(),
    ].sort((a, b) => a.x - b.x);
    pointers.forEach(({ x, label, colour }, i) => {
      const room = Math.min((pointers[i + 1]?.x ?? Infinity) - x - 14, 240);
      write(pen, "▼", x - 5, 10, 20, colour);
      if (room > 8) write(pen, label, x + 8, 10, room, colour);
    });
  }

  onDrag(canvas, (from, to, done) => {
    const cells = [cellAt(from), cellAt(to)];
    // A click takes its whole column.
    if (done && cells[0] === cells[1]) {
      cells[0] -= cells[0] % ROWS;
      cells[1] = cells[0] + ROWS - 1;
    }
    const start = origin + Math.min(...cells) * cellUs,
      end = origin + (Math.max(...cells) + 1) * cellUs;
    if (done) select({ start, end });
    else draw(start, end);
  });
  onHover(canvas, (x, y) => {
    const cell = cellAt({ x, y });
    const amount = facts.is_cpu
      ? `${(counts[cell] / cellUs / 1000).toFixed(1)} CPUs`
      : `${counts[cell]} events`;
    const time = origin + cell * cellUs;
    const middle = time + cellUs / 2;
    const gap = middle < 0 || middle > data.lengthUs ? { share: 0 } : gapAt(middle);
    if (!gap) return `${clock(time)}: ${amount}`;
    return `${clock(time)}: ${gap.share > 0 ? `${amount}, ` : ""}${gapWords(gap.share)}`;
  });
  byId("heat-help").textContent =
    `Each column is ${duration(columnUs)}, read downwards. Darker is busier. Drag to select. ` +
    "A chosen thread or a search shows alone." +
    (gaps.length > 0 ? " Hatched time lacks all or part of its record." : "");
  return { draw };
})();
