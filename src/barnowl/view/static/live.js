// The live page. It reads the same lines as any other program, and draws at most twenty times a second.

const DRAW_MS = 50;
const RETRY_MS = 2000;
const RUN_STEP_S = 0.15;
const SHORTEST_SPAN_S = 15;
const METER_FLOOR_DB = -80;
const SILENT_DB = -100;
const PEAK_FALL_DB_S = 30;
const HIGH_LOAD = 0.85;
const MOST_WARNINGS = 100;
const MOST_UTTERANCES = 200;
const PLAY_LEAD_S = 0.15; // absorbs uneven arrival
const MOST_LAG_S = 0.5; // beyond the lead and the piece itself; later sound is dropped
const MOST_GAIN = 30;

const token = new URLSearchParams(location.search).get("token");
const get = (path, query = {}, signal = null) =>
  fetch(`${path}?${new URLSearchParams(token ? { ...query, token } : query)}`, { signal });

const state = { line: null, levels_db: [], overruns: 0, shed_s: -Infinity, warnings: [...data.warnings], isOver: false };
const histories = new Map();
const lanes = new Map();
const ear = { id: null, stop: null, context: null };
const drawCompass = makeCompass(toggle);

function take(line) {
  const before_s = state.line && !line.missed_updates ? state.line.time_s : line.time_s;
  for (const { id, azimuth_deg, elevation_deg, active, ambiguity } of line.sources) {
    if (!active) continue;
    if (!histories.has(id)) histories.set(id, { id, runs: [] });
    const { runs } = Object.assign(histories.get(id), { ambiguity });
    const point = [line.time_s, azimuth_deg, elevation_deg];
    const run = runs.at(-1);
    if (run?.at(-1)[0] !== before_s) runs.push([[before_s, azimuth_deg, elevation_deg], point]);
    else if (run.length > 1 && line.time_s - run.at(-2)[0] < RUN_STEP_S) run[run.length - 1] = point;
    else run.push(point);
  }
  for (const [id, { runs }] of histories) {
    while (runs.length && runs[0][0][0] < line.time_s - data.history_s) {
      runs[0].shift();
      if (!runs[0].length) runs.shift();
    }
    if (!runs.length) histories.delete(id);
  }
  const fall_db = PEAK_FALL_DB_S * (line.time_s - before_s);
  state.levels_db = line.mic_levels_db.map((level, mic) => Math.max(level, (state.levels_db[mic] ?? level) - fall_db));
  if (line.warnings) {
    state.warnings = [...new Set([...state.warnings, ...line.warnings])].slice(-MOST_WARNINGS);
    showWarnings(state.warnings);
  }
  for (const utterance of line.utterances ?? []) {
    addUtterance(utterance, utterance.start_s);
    if (byId("transcript").children.length > MOST_UTTERANCES) byId("transcript").firstChild.remove();
    byId("transcript").scrollTop = byId("transcript").scrollHeight;
  }
  Object.assign(state, { line, overruns: line.overruns ?? state.overruns, shed_s: line.shed ? line.time_s : state.shed_s });
  data.frame = line.frame;
  drawSoon();
}

const fill = (meter, share) => meter.style.setProperty("--share", `${100 * clamped(share, 0, 1)}%`);

const micRows = Array.from({ length: data.sketch.mic_count }, (_, mic) =>
  byId("mics").appendChild(element("div", {}, `${mic}`, element("div", { class: "meter" }), element("output"))),
);

function laneFor(id) {
  if (!lanes.has(id)) {
    const lane = { ...laneOf(id, toggle), meter: element("div", { class: "meter" }) };
    lane.row.append(lane.button, lane.caption, lane.meter);
    const next = [...byId("lanes").children].find((row) => +row.dataset.id > id);
    byId("lanes").insertBefore(lane.row, next ?? null);
    lanes.set(id, lane);
  }
  return lanes.get(id);
}

function draw() {
  const { time_s, sources, load, backlog_s } = state.line ?? { time_s: 0, sources: [], load: 0 };
  const to_s = Math.max(time_s, SHORTEST_SPAN_S);
  drawTimeline(Math.max(to_s - data.history_s, 0), to_s, [...histories.values()], "No source in the last minute");
  drawCompass(sources.map((source) => ({ ...source, chosen: source.id === ear.id })));
  showNotes(sources);

  const mixture_db = Math.max(...state.levels_db, METER_FLOOR_DB);
  laneFor(MIXTURE).describe(["as one microphone hears it"]);
  fill(laneFor(MIXTURE).meter, 1 - mixture_db / METER_FLOOR_DB);
  for (const source of sources) laneFor(source.id);
  for (const [id, lane] of lanes) {
    const source = sources.find((each) => each.id === id);
    lane.button.setAttribute("aria-pressed", id === ear.id);
    lane.button.disabled = !data.has_audio || state.isOver;
    if (id === MIXTURE) continue;
    lane.describe(source ? [...directionWords(source), !source.active && "pausing"] : ["away"]);
    fill(lane.meter, source?.active ? 1 - (mixture_db + source.level_db) / METER_FLOOR_DB : 0);
    if (!source && id !== ear.id && !histories.has(id)) {
      lane.row.remove();
      lanes.delete(id);
    }
  }

  state.levels_db.forEach((level, mic) => {
    const [meter, output] = micRows[mic].children;
    fill(meter, 1 - level / METER_FLOOR_DB);
    meter.classList.toggle("bad", level > -6);
    output.textContent = level < SILENT_DB ? "silent" : signed(level);
  });
  const isShedding = time_s - state.shed_s < 1;
  byId("load").textContent = `${Math.round(100 * load)}% of real time`;
  fill(byId("load-meter"), load);
  byId("load-meter").classList.toggle("bad", load > HIGH_LOAD || isShedding);
  byId("shortfalls").textContent =
    (isShedding ? "Behind, so shedding work: new sources wait. " : "") +
    (backlog_s ? `${Math.ceil(backlog_s)} s of speech wait for the recognizer. ` : "") +
    (state.overruns ? `Input was lost in ${counted(state.overruns, "overrun")}.` : "");
}

let isDrawDue = false;
function drawSoon() {
  if (isDrawDue) return;
  isDrawDue = true;
  const drawNow = () => {
    isDrawDue = false;
    draw();
  };
  setTimeout(() => requestAnimationFrame(drawNow), DRAW_MS);
}

function toggle(id) {
  ear.stop?.abort();
  ear.id = id === ear.id || !data.has_audio || state.isOver ? null : id;
  drawSoon();
  if (ear.id === null) return;
  const { signal } = (ear.stop = new AbortController());
  byId("trouble").textContent = "";
  hear(id, signal).catch((error) => {
    if (signal.aborted) return;
    toggle(id);
    byId("trouble").textContent = `Cannot play ${nameOf(id)}: ${error.message}`;
  });
}

/** Plays the samples as they come, at a gain that follows their recent peak, since microphones are often faint. */
async function hear(id, signal) {
  const context = (ear.context ??= new AudioContext({ sampleRate: data.sample_rate }));
  const output = new GainNode(context);
  output.connect(context.destination);
  signal.addEventListener("abort", () => output.disconnect());
  const response = await get(`audio/${id === MIXTURE ? "mixture" : id}`, {}, signal);
  if (!response.ok) throw new Error(response.statusText);
  const reader = response.body.getReader();
  let [rest, next_s, peak] = [new Uint8Array(), 0, 0];
  for (let part; !(part = await reader.read()).done; ) {
    const bytes = new Uint8Array(rest.length + part.value.length);
    bytes.set(rest);
    bytes.set(part.value, rest.length);
    const samples = new Float32Array(bytes.buffer, 0, bytes.length >> 2);
    rest = bytes.slice(samples.byteLength);
    const length_s = samples.length / data.sample_rate;
    if (!samples.length || next_s > context.currentTime + PLAY_LEAD_S + MOST_LAG_S + length_s) continue;
    if (next_s < context.currentTime) next_s = context.currentTime + PLAY_LEAD_S;
    peak = samples.reduce((most, sample) => Math.max(most, Math.abs(sample)), peak * 0.9 ** length_s);
    const gain = Math.min(0.5 / peak, MOST_GAIN);
    const buffer = context.createBuffer(1, samples.length, data.sample_rate);
    buffer.copyToChannel(samples.map((sample) => gain * sample), 0);
    const piece = new AudioBufferSourceNode(context, { buffer });
    piece.connect(output);
    piece.start(next_s);
    next_s += length_s;
  }
}

function showState(text, isOver) {
  state.isOver = isOver;
  if (isOver) ear.id = null;
  byId("state").textContent = text;
  byId("state").classList.toggle("on", !isOver);
  drawSoon();
}

async function follow() {
  const response = await get("updates", { history: 1 });
  if (!response.ok) throw new Error(response.statusText);
  showState("● Live", false);
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let part, rest = ""; !(part = await reader.read()).done; ) {
    const lines = (rest + part.value).split("\n");
    rest = lines.pop();
    for (const line of lines) take(JSON.parse(line));
  }
  showState("Ended", true);
}

/** The listener that answers again may be a new one, with another array, so the page starts afresh. */
function reconnect() {
  showState("Connection lost; trying again", true);
  setTimeout(() => get("./").then((response) => (response.ok ? location.reload() : reconnect()), reconnect), RETRY_MS);
}

showHeader(data.title, []);
showWarnings(state.warnings);
byId("lanes").classList.add("live");
byId("hint").textContent = data.has_audio
  ? "Click a source to listen to it. Near the microphones, wear headphones."
  : "There is no sound, because of --no-audio.";
addEventListener("resize", drawSoon);
follow().catch(reconnect);
