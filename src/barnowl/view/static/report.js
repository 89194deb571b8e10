// The report. All sounds share one position, so that changing from one to another compares the same moment.

const WALK_STEP_S = 0.6; // track points nearer in time than this are joined; after others, the source stays put
const MOVES_DEG = 15;
const SKIP_S = 5;
const SHORTEST_SPAN_S = 20;
const ZOOM_STEP = 3;

/** The index of the last entry that begins at or before the time, or -1. */
function lastBefore(entries, time) {
  let [low, high] = [-1, entries.length];
  while (high - low > 1) {
    const middle = (low + high) >> 1;
    if (entries[middle][0] <= time) low = middle;
    else high = middle;
  }
  return low;
}

function placeAt({ track, azimuth_deg, elevation_deg }, time) {
  if (!track.length) return [time, azimuth_deg, elevation_deg];
  const k = Math.max(lastBefore(track, time), 0);
  const [last, next] = [track[k], track[k + 1]];
  if (!next || next[0] - last[0] > WALK_STEP_S || time <= last[0]) return [time, last[1], last[2]];
  const share = (time - last[0]) / (next[0] - last[0]);
  return [time, wrapped(last[1] + share * wrapped(next[1] - last[1])), last[2] + share * (next[2] - last[2])];
}

function runOf(source, [start, end]) {
  const run = [placeAt(source, start)];
  for (const point of source.track.slice(lastBefore(source.track, start) + 1, lastBefore(source.track, end) + 1)) {
    if (point[0] - run.at(-1)[0] > WALK_STEP_S) run.push([point[0], ...run.at(-1).slice(1)]);
    run.push(point);
  }
  return [...run, placeAt(source, end)];
}

/** The track, in runs that end where it jumps, and with a point only for each move of a few degrees. */
function trailOf({ track }) {
  const runs = [];
  for (const point of track) {
    const step = runs.length ? Math.abs(wrapped(point[1] - runs.at(-1).at(-1)[1])) : Infinity;
    if (step > 2 * MOVES_DEG) runs.push([point]);
    else if (step > 3) runs.at(-1).push(point);
  }
  return runs;
}

const sources = data.sources.map((source) => {
  const moves = source.track.some(([, azimuth]) => Math.abs(wrapped(azimuth - source.azimuth_deg)) > MOVES_DEG);
  return { ...source, moves, trail: moves ? trailOf(source) : null, runs: source.segments.map((s) => runOf(source, s)) };
});
const lanes = new Map();
const player = { id: null, audio: null, time_s: 0, isPlaying: false, frame: 0 };
const shown = { from_s: 0, span_s: data.duration_s };
const isShown = (time_s) => shown.from_s <= time_s && time_s <= shown.from_s + shown.span_s;
const drawCompass = makeCompass(toggle);

function embeddedUrl(id) {
  const bytes = Uint8Array.from(atob(byId(`flac-${id}`).textContent), (character) => character.charCodeAt(0));
  return URL.createObjectURL(new Blob([bytes], { type: "audio/flac" }));
}

function audioOf(id) {
  const lane = lanes.get(id);
  if (lane.audio) return lane.audio;
  const { file } = data.lanes[id];
  const src = file ?? embeddedUrl(id);
  const audio = (lane.audio = lane.row.appendChild(element("audio", { src })));
  audio.addEventListener("pause", () => audio === player.audio && audio.paused && pause());
  audio.addEventListener("error", () => {
    if (audio === player.audio) pause();
    audio.remove();
    lane.audio = null;
    byId("trouble").textContent = file
      ? `Cannot play ${file}. A long recording's audio is not in this page, so that file must be beside it.`
      : "This browser cannot play FLAC audio.";
  });
  return audio;
}

function play(id) {
  if (!data.lanes[id] || document.readyState === "loading") return; // embedded audio comes last in the page
  pause();
  if (player.time_s >= data.playable_s) player.time_s = 0;
  byId("trouble").textContent = "";
  Object.assign(player, { id, audio: audioOf(id), isPlaying: true });
  player.audio.currentTime = player.time_s;
  player.audio.play().catch(() => {}); // a failure is told by the error event
  follow();
}

function pause() {
  if (!player.isPlaying) return;
  player.isPlaying = false;
  player.time_s = player.audio.ended ? 0 : player.audio.currentTime;
  player.audio.pause();
  cancelAnimationFrame(player.frame);
  showMoment();
}

function toggle(id) {
  if (player.isPlaying && player.id === id) pause();
  else play(id);
}

function playFrom(id, time_s) {
  pause();
  if (time_s > data.playable_s) return;
  player.time_s = Math.max(time_s, 0);
  if (!isShown(player.time_s)) showSpan(player.time_s - shown.span_s / 2);
  play(id);
}

function follow() {
  const wasShown = isShown(player.time_s);
  player.time_s = player.audio.currentTime;
  if (wasShown && !isShown(player.time_s)) showSpan(player.time_s);
  showMoment();
  player.frame = requestAnimationFrame(follow);
}

function showSpan(from_s, span_s = shown.span_s) {
  const spare_s = data.duration_s - span_s;
  Object.assign(shown, { from_s: clamped(from_s, 0, spare_s), span_s });
  byId("lanes").style.setProperty("--zoom", data.duration_s / span_s);
  byId("lanes").style.setProperty("--from", shown.from_s / data.duration_s);
  byId("pan").value = spare_s && shown.from_s / spare_s;
  byId("pan").disabled = byId("zoom-out").disabled = !spare_s;
  byId("zoom-in").disabled = span_s <= SHORTEST_SPAN_S;
  drawTimeline(shown.from_s, shown.from_s + span_s, sources, "No source was found");
  showMoment();
}

/** Round the position, if that is in view. */
function zoom(factor) {
  const span_s = clamped(shown.span_s / factor, SHORTEST_SPAN_S, data.duration_s);
  showSpan((isShown(player.time_s) ? player.time_s : shown.from_s + shown.span_s / 2) - span_s / 2, span_s);
}

/** At the start and at rest, the compass sums up the recording. Otherwise it shows the moment. */
function showMoment() {
  const { time_s, isPlaying } = player;
  const isStarted = isPlaying || time_s > 0;
  const length = clock(data.duration_s, data.duration_s);
  document.body.classList.toggle("started", isStarted && isShown(time_s));
  byId("clock").textContent = isStarted ? `${clock(time_s, data.duration_s)} of ${length}` : "";
  for (const head of playheads) head.style.setProperty("--at", `${(100 * (time_s - shown.from_s)) / shown.span_s}%`);
  for (const [id, { button }] of lanes) button.setAttribute("aria-pressed", isPlaying && id === player.id);
  for (const { item, start_s, end_s } of utterances) {
    const isNow = isStarted && start_s <= time_s && time_s < end_s;
    if (isNow && !item.classList.contains("now")) byId("transcript").scrollTop = item.offsetTop - 100;
    item.classList.toggle("now", isNow);
  }
  drawCompass(
    sources.map((source) => {
      if (!isStarted) return { ...source, active: true };
      const [, azimuth_deg, elevation_deg] = placeAt(source, time_s);
      const active = source.segments[lastBefore(source.segments, time_s)]?.[1] > time_s;
      return { ...source, azimuth_deg, elevation_deg, active, chosen: isPlaying && source.id === player.id };
    }),
  );
}

function seeksOnClick(area, idOf) {
  area.append(element("div", { class: "playhead" }));
  area.addEventListener("click", ({ clientX }) => {
    const { left, width } = area.getBoundingClientRect();
    playFrom(idOf(), shown.from_s + ((clientX - left) / width) * shown.span_s);
  });
  return area;
}

function addLane(id, words, tags = []) {
  const lane = laneOf(id, toggle);
  lane.describe(words);
  lane.caption.append(...tags.filter(Boolean).map((tag) => element("span", { class: "tag" }, tag)));
  lane.row.append(lane.caption);
  if (data.lanes[id]) {
    const image = element("img", { src: `data:image/png;base64,${data.lanes[id].png}`, alt: "Spectrogram" });
    const ticks = (lanes.size ? [] : data.ticks).map(([hz, share]) => {
      const tick = element("small", {}, `${hz / 1000} kHz`);
      tick.style.bottom = `${100 * share}%`;
      return tick;
    });
    lane.row.append(lane.button, seeksOnClick(element("div", { class: "strip" }, image, ...ticks), () => id));
  }
  byId("lanes").append(lane.row);
  lanes.set(id, lane);
}

const currentId = () => player.id ?? +Object.keys(data.lanes)[0];
const summary = `${counted(sources.length, "source")} in ${clock(data.duration_s, data.duration_s)}`;
showHeader(data.title ?? summary, [data.title && summary]);
showWarnings(data.warnings);
showNotes(sources);
if (data.lanes[MIXTURE]) addLane(MIXTURE, [`as microphone ${data.reference_mic} heard it`]);
for (const source of sources) {
  const kind = source.is_speech !== null && (source.is_speech ? "speech" : "not speech");
  const words = [...directionWords(source), `confidence ${source.confidence.toFixed(2)}`];
  addLane(source.id, words, [kind, source.moves && "moves"]);
}
byId("lanes").classList.toggle("many", sources.length > 4);
seeksOnClick(byId("overview"), currentId);
const playheads = document.querySelectorAll(".playhead");
const utterances = data.utterances.map((utterance) => ({
  ...utterance,
  item: addUtterance(utterance, data.duration_s, () => playFrom(utterance.source_id, utterance.start_s)),
}));

if (Object.keys(data.lanes).length) {
  document.body.classList.add("playable");
  const part = `Only the first ${clock(data.playable_s, data.playable_s)} can be played here. `;
  byId("hint").textContent =
    (data.playable_s < data.duration_s ? part : "") +
    "Click a spectrogram to hear it from there. Keys: space plays, 0 to 9 change the sound, ← and → skip.";
  addEventListener("keydown", (event) => {
    const skip = { ArrowLeft: -SKIP_S, ArrowRight: SKIP_S }[event.key];
    if (event.ctrlKey || event.metaKey || event.altKey || event.target === byId("pan")) return;
    if (/^[0-9]$/.test(event.key)) play(+event.key);
    else if (skip) playFrom(currentId(), player.time_s + skip);
    else if (event.key === " " && !event.target.closest("button")) toggle(currentId());
    else return;
    event.preventDefault();
  });
}
byId("zoom").hidden = data.duration_s < 1.5 * SHORTEST_SPAN_S;
byId("zoom-in").addEventListener("click", () => zoom(ZOOM_STEP));
byId("zoom-out").addEventListener("click", () => zoom(1 / ZOOM_STEP));
byId("pan").addEventListener("input", ({ target }) => showSpan(target.value * (data.duration_s - shown.span_s)));
new ResizeObserver(() => showSpan(shown.from_s)).observe(byId("overview"));
showSpan(0);
