// The array and its sources from above: +x is up and +y is left. Higher sources lie nearer the middle.

const RIM = 150;
const HUB = 52;
const MOST_LABELS = 12;
const LABEL_GAP_DEG = 15;

const radiusAt = (elevation) => HUB + (RIM - HUB) * Math.cos(elevation * RADIAN);
const polar = (azimuth, r) => [-r * Math.sin(azimuth * RADIAN), -r * Math.cos(azimuth * RADIAN)].map((v) => +v.toFixed(1));

function compassText(azimuth, r, text, attributes = {}) {
  const [x, y] = polar(azimuth, r);
  return shape("text", { x, y, ...attributes }, text);
}

function dial() {
  const spokes = [];
  const ticks = [];
  for (let azimuth = 0; azimuth < 360; azimuth += 5) {
    if (azimuth % 30 === 0) spokes.push(`M${polar(azimuth, HUB)}L${polar(azimuth, RIM)}`);
    ticks.push(`M${polar(azimuth, RIM)}L${polar(azimuth, RIM + (azimuth % 30 ? 3 : 7))}`);
  }
  return [
    shape("circle", { class: "well", r: RIM }),
    shape("path", { class: "grid", d: spokes.join("") }),
    shape("path", { class: "rim", d: ticks.join("") }),
    shape("circle", { class: "rim", r: RIM }),
    ...[30, 60].map((elevation) => shape("circle", { class: "grid height", r: radiusAt(elevation) })),
  ];
}

function arrayShapes(sketch) {
  if (sketch?.facing_deg != null) {
    const ears = [-31, 31].map((cx) => shape("ellipse", { class: "mic", cx, rx: 5, ry: 9 }));
    const skull = shape("path", { class: "body", d: "M-7-33 0-44 7-33A30 34 0 1 1-7-33Z" });
    return [shape("g", { class: "head", transform: `rotate(${-sketch.facing_deg})` }, ...ears, skull)];
  }
  const plate = shape("circle", { class: "body", r: HUB - 8 });
  if (!sketch?.positions_m) return [plate, shape("text", {}, sketch ? `${sketch.mic_count} mics` : "array")];
  const middle = [0, 1].map((axis) => sketch.positions_m.reduce((sum, at) => sum + at[axis], 0) / sketch.mic_count);
  const offsets = sketch.positions_m.map(([x, y]) => [middle[1] - y, middle[0] - x]);
  const scale = (HUB - 20) / Math.max(...offsets.map((offset) => Math.hypot(...offset)), 1e-3);
  const r = sketch.mic_count > 16 ? 2 : 3.8;
  const mics = offsets.map(([x, y], k) =>
    shape("circle", { class: "mic", cx: x * scale, cy: y * scale, r }, shape("title", {}, `Microphone ${k}`)),
  );
  return [plate, ...mics];
}

/** Azimuths near these, pushed apart until their labels do not touch. */
function spreadApart(azimuths) {
  const places = [...azimuths];
  const order = [...places.keys()].sort((a, b) => places[a] - places[b]);
  for (let round = 0; round < 20 && order.length > 1; round++) {
    order.forEach((k, rank) => {
      const next = order[(rank + 1) % order.length];
      const lack = Math.max(LABEL_GAP_DEG - (places[next] - places[k] + (next === order[0] ? 360 : 0)), 0);
      places[k] -= lack / 2;
      places[next] += lack / 2;
    });
  }
  return places;
}

function sourceShapes(source, labelAt) {
  const { id, azimuth_deg: azimuth, elevation_deg: elevation } = source;
  const r = radiusAt(elevation);
  const glow = shape("radialGradient", { id: `glow-${id}`, gradientUnits: "userSpaceOnUse", cx: 0, cy: 0, r });
  glow.append(shape("stop", { offset: 0.25, "stop-opacity": 0.05 }), shape("stop", { offset: 1 }));
  const beam = `M0,0L${polar(azimuth - 8, r)}A${r},${r} 0 0 0 ${polar(azimuth + 8, r)}Z`;
  const trail = source.trail?.map((run) => `M${run.map(([, a, e]) => polar(a, radiusAt(e))).join("L")}`).join("");
  const twin = twinOf(azimuth, elevation, source.ambiguity);
  const group = shape(
    "g",
    { class: `source ${source.active ? "" : "quiet"} ${source.chosen ? "chosen" : ""}` },
    glow,
    shape("path", { class: "beam", d: beam, fill: `url(#glow-${id})` }),
    trail && shape("path", { class: "trail", d: trail }),
    twin && marker(id, ...polar(twin[0], radiusAt(twin[1])), 11, "hollow twin"),
    marker(id, ...polar(azimuth, r), 14, elevation < -20 ? "hollow" : ""),
    labelAt !== undefined && compassText(labelAt, labelRadius(labelAt), degrees(azimuth), { class: "angle" }),
  );
  return coloured(group, id);
}

const labelRadius = (azimuth) => RIM + 28 + 14 * Math.abs(Math.sin(azimuth * RADIAN));

/** Returns a function that draws sources, which may have `active`, `chosen` and a `trail` of runs. */
function makeCompass(onChoose) {
  const layer = shape("g");
  filled(byId("compass"), { viewBox: "-215 -192 430 384" }, [...dial(), layer, ...arrayShapes(data.sketch)]);
  // Not on a click, since the marker may be drawn anew between press and release.
  layer.addEventListener("pointerdown", ({ target }) => {
    if (target.closest(".marker")) onChoose(+target.closest(".source").dataset.id);
  });
  return (sources) => {
    const labelled = sources.length <= MOST_LABELS ? sources : [];
    const places = spreadApart(labelled.map((source) => source.azimuth_deg));
    const isFree = (azimuth) => places.every((place) => Math.abs(wrapped(place - azimuth)) > LABEL_GAP_DEG);
    const points = [0, 90, 180, -90].filter(isFree).map((at) => compassText(at, labelRadius(at) - 8, degrees(at)));
    const drawn = sources.map((source, k) => sourceShapes(source, places[k]));
    layer.replaceChildren(...points, ...drawn.reverse());
  };
}
