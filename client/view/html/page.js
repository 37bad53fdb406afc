// The words at the top of the page, and what ties the drawings to the selection.
const sampleLosses = facts.losses.filter(
  (loss) => !["waits", "side-band", "switches"].includes(loss.event),
);

// As in a terminal: characters that would hide or reorder text are spelt out.
function visible(words) {
  return words.replace(/[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]/g, (character) =>
    [...new TextEncoder().encode(character)]
      .map((byte) => `\\x${byte.toString(16).padStart(2, "0")}`)
      .join(""),
  );
}

function element(parent, tag, words = "") {
  const child = parent.appendChild(document.createElement(tag));
  child.textContent = visible(words);
  return child;
}

function select(change, unzoom = false) {
  Object.assign(selection, change);
  selection.start = clamp(selection.start, 0, data.lengthUs - 1);
  selection.end = clamp(selection.end, selection.start + 1, data.lengthUs);
  if (!facts.untimed) {
    heat.draw();
    lanes.draw();
  }
  flame.draw(unzoom);
  const when = facts.untimed
    ? "untimed"
    : `${clock(selection.start)}..${clock(selection.end)} (${duration(selection.end - selection.start)})`;
  const share = facts.untimed ? 1 : recordedShare(gaps, selection.start, selection.end);
  const missing = share < 0.995 ? `, ${gapWords(share < 0.001 ? 0 : share)}` : "";
  byId("selection").textContent =
    `${when}${missing}, ${selection.who?.label ?? "all threads"}: ${flame.amount()}`;
}

function addFinding(heading, item, endNs, mode, who) {
  const start = fromUnix(item.start_ns),
    end = fromUnix(endNs);
  const button = element(byId("findings"), "button");
  element(
    button,
    "b",
    heading ? `${heading} ${clock(start)} for ${duration(end - start)}` : "Odd host",
  );
  element(button, "span", item.text);
  const user = item.stack?.filter((name) => !name.endsWith("_[k]") && name !== "[unknown]");
  if (user?.length) element(button, "small", user.slice(-7).join(" > "));
  button.addEventListener("click", () => {
    byId("mode").value = mode;
    select({ start: start - 1, end: end + 1, who: who?.() ?? null }, true);
  });
}

function showFindings() {
  const onHost = (item, i) => text(threads.host[i]) === visible(item.host);
  const process = (item) => () =>
    threadsWhere(
      visible(item.process),
      (i) => onHost(item, i) && data.strings[threads.process[i]] === visible(item.process),
    );
  for (const item of facts.odd_hosts)
    addFinding("", item, item.end_ns, "samples", () =>
      threadsWhere(visible(item.host), (i) => onHost(item, i)),
    );
  facts.changes.forEach((item, i) =>
    addFinding(`${i + 1}.`, item, item.end_ns, "samples", process(item)),
  );
  for (const item of facts.stalls)
    addFinding("Stall", item, item.start_ns + item.duration_ns, "stalls", process(item));
  for (const item of facts.vital_jumps) addFinding("Host", item, item.end_ns, "samples");
  if (!byId("findings").firstChild)
    element(
      byId("findings"),
      "p",
      facts.untimed
        ? "This event is untimed, so there is no telling."
        : "Nothing stands out: no interval is unlike the rest of the recording.",
    );
}

function gapLines({ event, unrecorded }) {
  const line = ({ start, end, share }) =>
    `${event} ${clock(start)}..${clock(end)} (${duration(end - start)}): ${gapWords(share)}`;
  const more = unrecorded.length - 3;
  return [
    ...toGaps(unrecorded.slice(0, 3)).map(line),
    more > 0 && `${event} has ${more} more gaps, which profview info lists.`,
  ];
}

function showFacts() {
  const reason = visible(facts.reason || "No reason given");
  document.title = `${reason} - ${visible(facts.host)} - profd`;
  byId("reason").textContent = reason;
  byId("facts").textContent = visible(
    `${facts.host}, ${dateAndTime(0).slice(0, 10)} ${timeOfDay(0, 0)} to ` +
      `${clock(data.lengthUs, 0)} ${zoneAt(data.lengthUs).name} (${duration(data.lengthUs)}). ` +
      `${facts.samples} samples${facts.filtered ? " match the filters" : ""}, ` +
      `${facts.lost_samples} lost; stacks ${facts.stacks}.`,
  );
  const losses = facts.losses.filter((loss) => loss.event !== "waits");
  const overruns = facts.over_budget;
  const problems = [
    ...facts.coverage.flatMap(gapLines),
    ...losses
      .slice(-3)
      .map(
        (loss) =>
          `${clock(fromUnix(loss.start_ns))}: ${loss.count || "some"} ` +
          `${loss.event} records lost over ${duration((loss.end_ns - loss.start_ns) / 1000)}: ${loss.cause}`,
      ),
    losses.length > 3 && `${losses.length - 3} earlier losses, which profview info lists.`,
    overruns.length > 0 &&
      `Budget exceeded by ${overruns[0].text}` +
        (overruns.length > 1 ? `; and ${overruns.length - 1} more.` : "."),
    ...facts.files
      .filter((file) => file.damage)
      .slice(0, 3)
      .map((file) => `${file.path}: ${file.damage}`),
    ...facts.files
      .filter((file) => file.waits_off)
      .slice(0, 1)
      .map((file) => `Waits were not recorded: ${file.waits_off}`),
    data.oneIn > 1 &&
      `This page holds one sample in ${data.oneIn}. Narrow it with --time to get all.`,
    data.waitsLeftOut > 0 && `It leaves out the ${data.waitsLeftOut} least unusual waits.`,
    data.runsLeftOut > 0 && `It has context switches only from ${clock(runs.start[0])} on.`,
  ];
  for (const problem of problems) if (problem) element(byId("problems"), "li", problem);
}

showFacts();
showFindings();
for (const part of document.querySelectorAll(".timed")) part.hidden = facts.untimed;
if (!facts.is_cpu) byId("mode").options[0].textContent = visible(facts.event);
byId("mode").disabled = waits.count === 0;
byId("mode").addEventListener("change", () => select({}, true));
byId("reset").addEventListener("click", () =>
  select({ start: 0, end: data.lengthUs, who: null }, true),
);
byId("widen").addEventListener("click", () => {
  const length = selection.end - selection.start;
  select({ start: selection.start - length, end: selection.end + length });
});
addEventListener("resize", () => select({}));
select({});
performance.mark("drawn");
