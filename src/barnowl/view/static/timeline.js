// Azimuth against time. A run is a stretch in which a source sounds: a list of [time, azimuth, elevation].

const TIME_STEPS_S = [0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 86400];
const TICK_GAP_PX = 70;
const PLOT_TOP_PX = 8;
const AXIS_PX = 26;
const MARKER_PX = 10;

/** A path that leaves at one edge and comes back at the other where it passes ±180°. */
function pathOf(runs, x, y) {
  const steps = [];
  for (const run of runs) {
    run.forEach(([time, azimuth], k) => {
      const starts = k === 0 || Math.abs(azimuth - run[k - 1][1]) > 180;
      const point = `${x(time).toFixed(1)},${y(azimuth).toFixed(1)}`;
      steps.push(starts ? `M${point}h0` : `L${point}`);
    });
  }
  return steps.join("");
}

function twinRuns({ runs, ambiguity }) {
  const twins = runs.map((run) => run.map(([time, ...at]) => [time, twinOf(...at, ambiguity)?.[0] ?? at[0]]));
  return twins.filter((run, k) => run.some((point, n) => point[1] !== runs[k][n][1]));
}

/** Each source has an `id`, an `ambiguity` and `runs`. `emptyText` stands in for sources when there are none. */
function drawTimeline(from_s, to_s, sources, emptyText) {
  const svg = byId("timeline");
  const { width, height } = svg.getBoundingClientRect();
  if (!height) return; // in a frame that is hidden or not laid out yet; it is drawn when it gets a size
  const bottom = height - AXIS_PX;
  const x = (time) => ((time - from_s) / (to_s - from_s)) * width;
  const y = (azimuth) => PLOT_TOP_PX + ((180 - azimuth) / 360) * (bottom - PLOT_TOP_PX);
  const lines = [];
  const labels = [];
  for (let azimuth = -180; azimuth <= 180; azimuth += 90) {
    if (Math.abs(azimuth) < 180) lines.push(`M0,${y(azimuth)}H${width}`);
    labels.push(shape("text", { class: "azimuth", x: -8, y: y(azimuth) }, `${signed(azimuth)}°`));
  }
  const step = TIME_STEPS_S.find((each) => x(from_s + each) >= TICK_GAP_PX) ?? to_s - from_s;
  for (let k = Math.ceil(from_s / step); k * step <= to_s; k++) {
    lines.push(`M${x(k * step)},${PLOT_TOP_PX}V${bottom}`);
    const label = clock(k * step, to_s, step < 1 ? 1 : 0);
    labels.push(shape("text", { x: Math.min(x(k * step), width - 8), y: bottom + 15 }, label));
  }
  const isShown = (run) => run.at(-1)[0] >= from_s && run[0][0] <= to_s;
  const heard = sources.map((each) => ({ ...each, runs: each.runs.filter(isShown) })).filter(({ runs }) => runs.length);
  const paths = heard.map((source) => {
    const twins = twinRuns(source);
    const twin = twins.length > 0 && shape("path", { class: "run twin", d: pathOf(twins, x, y) });
    return coloured(shape("g", {}, twin, shape("path", { class: "run", d: pathOf(source.runs, x, y) })), source.id);
  });
  const taken = [];
  const markers = heard.map(({ id, runs }) => {
    const [time, azimuth] = runs[0].findLast(([time]) => time <= from_s) ?? runs[0][0];
    const at = [clamped(x(time), MARKER_PX, width - MARKER_PX), y(azimuth)];
    const isHidden = () => taken.some((other) => Math.hypot(other[0] - at[0], other[1] - at[1]) < 2 * MARKER_PX);
    while (at[0] < width - 2 * MARKER_PX && isHidden()) at[0] += MARKER_PX;
    taken.push(at);
    return coloured(marker(id, ...at, MARKER_PX), id);
  });
  svg.classList.toggle("dense", to_s - from_s > 300);
  svg.replaceChildren(
    shape("rect", { class: "well", y: PLOT_TOP_PX, width, height: bottom - PLOT_TOP_PX, rx: 7 }),
    shape("path", { class: "grid", d: lines.join("") }),
    ...labels,
    shape("clipPath", { id: "within" }, shape("rect", { x: -3, width: width + 6, height })),
    shape("g", { "clip-path": "url(#within)" }, ...paths),
    ...markers,
    shape("text", { class: "empty", x: width / 2, y: y(45) }, sources.length ? "" : emptyText),
  );
}
