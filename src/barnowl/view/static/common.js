"use strict";
// What both pages share. Text gets into the document only as text nodes, never as markup.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const MIXTURE = 0;
const COLOUR_COUNT = 8;
const RADIAN = Math.PI / 180;
const AMBIGUITIES = {
  mirror: "The array is flat, so a source may be at the mirror image of its direction, on the other side.",
  cone: "The array cannot tell apart the directions on a cone round its axis.",
  "front-back": "Where front and back sound alike, a source may be on either side.",
};

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.filter(Boolean));
  return node;
}
const element = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);
const shape = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function coloured(node, id) {
  node.dataset.id = id;
  node.style.setProperty("--colour", `var(--c${id && ((id - 1) % COLOUR_COUNT) + 1})`);
  return node;
}

const marker = (id, x, y, r, kind = "") =>
  shape("g", { class: `marker ${kind}` }, shape("circle", { cx: x, cy: y, r }), shape("text", { x, y }, `${id}`));

const signed = (value, digits = 0) => (+value.toFixed(digits) || 0).toFixed(digits).replace("-", "−");
const degrees = (value) => `${signed(value)}°`.replace("−180", "180");
const counted = (count, noun) => `${count || "no"} ${noun}${count === 1 ? "" : "s"}`;
const nameOf = (id) => (id === MIXTURE ? "Mixture" : `Source ${id}`);
const wrapped = (deg) => deg - 360 * Math.ceil((deg - 180) / 360);
const clamped = (value, least, most) => Math.min(Math.max(value, least), most);

/** As 4.5 s, or for something that lasts over a minute, as 0:04. */
function clock(seconds, length_s, digits = 1) {
  if (length_s <= 60) return `${seconds.toFixed(digits)} s`;
  const parts = [seconds / 3600, (seconds / 60) % 60, seconds % 60].slice(seconds < 3600 ? 1 : 0);
  return parts.map((part, k) => `${Math.floor(part)}`.padStart(k ? 2 : 1, "0")).join(":");
}

/** The [azimuth, elevation] that sounds like this one, if it is far enough away in azimuth to be drawn. */
function twinOf(azimuth, elevation, ambiguity) {
  const normal = data.frame !== "world" && data.sketch?.mirrors[ambiguity];
  if (!normal) return null;
  const flat = Math.cos(elevation * RADIAN);
  const u = [flat * Math.cos(azimuth * RADIAN), flat * Math.sin(azimuth * RADIAN), Math.sin(elevation * RADIAN)];
  const out = u.reduce((sum, part, k) => sum + part * normal[k], 0);
  const [x, y, z] = u.map((part, k) => part - 2 * out * normal[k]);
  const twin = [Math.atan2(y, x) / RADIAN, Math.atan2(z, Math.hypot(x, y)) / RADIAN];
  return Math.abs(wrapped(twin[0] - azimuth)) > 5 ? twin : null;
}

const separated = (parts) => parts.filter(Boolean).map((part) => element("bdi", {}, part));

function showHeader(title, facts) {
  document.title = `${title} · barnowl`;
  byId("title").replaceChildren(element("bdi", {}, title));
  const mics = data.sketch && counted(data.sketch.mic_count, "microphone");
  const version = `barnowl ${data.barnowl}${data.method === "auto" ? "" : `, ${data.method}`}`;
  byId("facts").replaceChildren(...separated([...facts, data.array, mics, `${data.sample_rate / 1000} kHz`, version]));
}

const showWarnings = (warnings) => byId("warnings").replaceChildren(...warnings.map((text) => element("li", {}, text)));

function showNotes(sources) {
  const notes = [...new Set(sources.map((source) => AMBIGUITIES[source.ambiguity]))].filter(Boolean);
  if (sources.some((s) => twinOf(s.azimuth_deg, s.elevation_deg, s.ambiguity))) {
    notes.push("A dashed marker is a direction that sounds the same.");
  }
  if (sources.some((source) => Math.abs(source.elevation_deg) > 20)) {
    notes.push("The dotted rings are 30° and 60° of elevation; a hollow marker is below the horizon.");
  }
  if (data.frame === "world") notes.push("The array is drawn unturned.");
  const text = [`0° is +x of the ${data.frame}, and 90° is to its left.`, ...notes].join(" ");
  if (byId("notes").textContent !== text) byId("notes").replaceChildren(element("p", { class: "note" }, text));
}

/** A row for a sound: its name, what is known of it, and a button that plays it. */
function laneOf(id, onPlay) {
  const about = element("span", { class: "about" });
  const caption = element("div", { class: "caption" }, element("b", {}, nameOf(id)), about);
  const button = element("button", { class: "play", "aria-label": `Play ${nameOf(id)}`, "aria-pressed": false });
  button.addEventListener("click", () => onPlay(id));
  const describe = (parts) => about.replaceChildren(...separated(parts));
  return { row: coloured(element("div", { class: "lane" }), id), caption, button, describe };
}

const directionWords = (source) => [
  `azimuth ${degrees(source.azimuth_deg)}`,
  `elevation ${degrees(source.elevation_deg)}`,
  `${signed(source.level_db, 1)} dB`,
];

function addUtterance(utterance, length_s, onClick) {
  const who = element("b", {}, nameOf(utterance.source_id));
  const about = element("span", { class: "about" }, who);
  about.append(...separated([degrees(utterance.azimuth_deg), clock(utterance.start_s, length_s)]));
  const words = utterance.text ? element("bdi", {}, utterance.text) : element("i", {}, "not recognized");
  const content = element(onClick ? "button" : "div", {}, about, words);
  if (onClick) content.addEventListener("click", onClick);
  byId("said").hidden = false;
  return byId("transcript").appendChild(coloured(element("li", {}, content), utterance.source_id));
}

{
  const dark = matchMedia("(prefers-color-scheme: dark)");
  const classes = document.documentElement.classList;
  (dark.onchange = () => classes.toggle("dark", dark.matches))();
  byId("theme").addEventListener("click", () => classes.toggle("dark"));
}
