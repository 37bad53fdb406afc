// The selected time, with a lane for each thread and each vital sign.
const lanes = (() => {
  const canvas = byId("lanes");
  const HEIGHT = 18,
    MAX_LANES = 200,
    STALL = 0;
  const STATES = ["sleeping", "uninterruptible", "preempted", "waiting"];
  const vitals = data.vitals
    .map((sign) => ({ ...sign, ...columns(sign.readings, "start", "end", "value") }))
    .filter((sign) => sign.value.some((value) => value * sign.scale >= 1));
  let shown = [],
    hiddenCount = 0,
    laneOf = [];

  const width = () => canvas.clientWidth - LEFT;
  const span = () => selection.end - selection.start;
  const place = (time) => LEFT + clamp((time - selection.start) / span(), 0, 1) * width();
  const timeAt = (x) => selection.start + clamp((x - LEFT) / width(), 0, 1) * span();
  const overlap = (table, i) =>
    Math.min(table.end[i], selection.end) - Math.max(table.start[i], selection.start);

  function label(thread) {
    const process = text(threads.process[thread]),
      comm = text(threads.comm[thread]);
    const host = facts.hosts > 1 && !byId("merge").checked ? `${text(threads.host[thread])}: ` : "";
    const name = host + (process === comm ? comm : `${process}/${comm}`);
    return byId("merge").checked ? name : `${name} ${threads.tid[thread]}`;
  }

  // Lanes are ranked by time spent running or stalled.
  function choose() {
    const byLabel = new Map();
    laneOf = [];
    const add = (thread, us) => {
      if (!isSelected(thread)) return;
      if (!laneOf[thread]) {
        const name = label(thread);
        if (!byLabel.has(name)) byLabel.set(name, { name, us: 0, row: -1 });
        laneOf[thread] = byLabel.get(name);
      }
      laneOf[thread].us += us;
    };
    const [first, end] = selectedSamples();
    for (let i = first; i < end; i++) add(samples.thread[i], samples.weight[i] / 1000);
    for (let i = 0; i < runs.count; i++) if (overlap(runs, i) > 0) add(runs.thread[i], 1);
    for (let i = 0; i < waits.count; i++)
      if (overlap(waits, i) > 0 && (waits.rank[i] === STALL || selection.who))
        add(waits.thread[i], waits.rank[i] === STALL ? overlap(waits, i) : 0);
    shown = [...byLabel.values()].sort((a, b) => b.us - a.us).slice(0, MAX_LANES);
    hiddenCount = byLabel.size - shown.length;
    shown.forEach((lane, row) => (lane.row = row));
  }

  const rowOf = (thread) => laneOf[thread]?.row ?? -1;
  const rowY = (row) => (row + 1) * HEIGHT;

  function drawSpans(pen, table, colourOf) {
    for (let i = table.count - 1; i >= 0; i--) {
      const row = rowOf(table.thread[i]),
        x = place(table.start[i]);
      if (row < 0 || overlap(table, i) <= 0) continue;
      pen.fillStyle = colourOf(i);
      const least = table === runs ? 0.1 : 1;
      pen.fillRect(x, rowY(row) + 3, Math.max(place(table.end[i]) - x, least), HEIGHT - 5);
    }
  }

  // A bar's height is the share of its time that the lane spent on a CPU.
  function drawSamples(pen) {
    const periodUs = facts.is_cpu && samples.count ? (samples.weight[0] / 1000) * data.oneIn : 0;
    const bars = Math.max(Math.floor(Math.min(width() / 2, span() / (periodUs || 1))), 1);
    const sums = shown.map(() => new Float64Array(bars));
    const [first, end] = selectedSamples();
    for (let i = first; i < end; i++) {
      const row = rowOf(samples.thread[i]);
      const bar = Math.floor(((samples.time[i] - selection.start) / span()) * bars);
      if (row >= 0) sums[row][bar] += samples.weight[i] * data.oneIn;
    }
    pen.fillStyle = "#e0700f";
    sums.forEach((sum, row) => {
      const peak = Math.max(...sum),
        oneCpu = (span() * 1000) / bars;
      const full = facts.is_cpu && peak <= 2.1 * oneCpu ? oneCpu : peak;
      sum.forEach((value, bar) => {
        const height = clamp((value / full) * (HEIGHT - 5), 2, HEIGHT - 5);
        const x = Math.round(LEFT + (bar * width()) / bars);
        const next = Math.round(LEFT + ((bar + 1) * width()) / bars);
        if (value > 0) pen.fillRect(x, rowY(row + 1) - 2 - height, next - x, height);
      });
    });
  }

  function drawVital(pen, sign, row) {
    const peak = sign.value.reduce((a, b) => Math.max(a, b), sign.unit === "%" ? 1000 : 1);
    write(pen, sign.label, 0, rowY(row + 0.5), LEFT - 8, "#047857");
    pen.fillStyle = "#6ec3a4";
    for (let i = 0; i < sign.count; i++) {
      const x = Math.round(place(sign.start[i])),
        height = (sign.value[i] / peak) * (HEIGHT - 5);
      pen.fillRect(x, rowY(row + 1) - 2 - height, Math.round(place(sign.end[i])) - x, height);
    }
  }

  function drawGaps(pen) {
    for (const gap of gaps) {
      const x = place(gap.start);
      pen.fillStyle = hatching(pen, gap);
      pen.fillRect(x, rowY(0), place(gap.end) - x, shown.length * HEIGHT);
    }
  }

  // Context switches are exact, where samples only suggest. But they fill their history sooner.
  const hasAllRuns = () =>
    runs.count > 0 &&
    (data.runsLeftOut === 0 || runs.start[0] <= selection.start) &&
    recordedShare(gapsOf("switches"), selection.start, selection.end) >=
      recordedShare(gaps, selection.start, selection.end) - 0.01;

  function draw() {
    choose();
    const rows = shown.length + vitals.length;
    const pen = prepare(canvas, rowY(rows + (hiddenCount > 0)));
    drawAxis(pen, selection.start, selection.end, place, HEIGHT / 2);
    pen.fillStyle = "#f6f7fa";
    for (let row = 0; row < rows; row++) pen.fillRect(LEFT, rowY(row) + 3, width(), HEIGHT - 5);
    shown.forEach((lane, row) => write(pen, lane.name, 0, rowY(row + 0.5), LEFT - 8));
    drawSpans(pen, waits, (i) => (waits.rank[i] === STALL ? "#2563eb" : "#d5dbe6"));
    if (hasAllRuns()) drawSpans(pen, runs, () => "#e0700f");
    else drawSamples(pen);
    drawGaps(pen);
    vitals.forEach((sign, i) => drawVital(pen, sign, shown.length + i));
    if (hiddenCount > 0)
      write(pen, `and ${hiddenCount} more`, 0, rowY(rows + 0.5), LEFT, "#5c6473");
  }

  onDrag(canvas, (from, to, done) => {
    const band = byId("band");
    band.hidden = done;
    band.style.left = `${Math.min(from.x, to.x)}px`;
    band.style.width = `${Math.abs(to.x - from.x)}px`;
    band.style.height = canvas.style.height;
    if (!done) return;
    const lane = shown[Math.floor(from.y / HEIGHT) - 1];
    if (Math.abs(to.x - from.x) > 3)
      select({ start: timeAt(Math.min(from.x, to.x)), end: timeAt(Math.max(from.x, to.x)) });
    else if (lane && from.x < LEFT)
      select({
        who: selection.who ? null : threadsWhere(lane.name, (i) => label(i) === lane.name),
      });
  });

  onHover(canvas, (x, y) => {
    const row = Math.floor(y / HEIGHT) - 1,
      time = timeAt(x),
      sign = vitals[row - shown.length];
    const covers = (table, i) => table.start[i] <= time && time <= table.end[i];
    const reading = sign?.value.find((_, i) => covers(sign, i));
    if (reading !== undefined)
      return `${clock(time)}\n${sign.label}: ${Math.round(reading * sign.scale)}${sign.unit}`;
    if (!shown[row]) return null;
    const i = waits.thread.findIndex((thread, i) => rowOf(thread) === row && covers(waits, i));
    const gap = gapAt(time);
    const heading = `${clock(time)}${gap ? ` (${gapWords(gap.share)})` : ""}\n${shown[row].name}`;
    if (i < 0) return heading;
    return (
      `${heading}\n${STATES[waits.flags[i] & 3]} for ${duration(waits.end[i] - waits.start[i])}` +
      `${waits.flags[i] & 4 ? " so far" : ""}\n${flame.callers(waits.node[i])}`
    );
  });
  byId("merge").checked = new Set(samples.thread).size > 40;
  byId("merge").addEventListener("change", draw);
  return { draw, names: () => shown.map((lane) => lane.name) };
})();
