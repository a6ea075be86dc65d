// The large view of the selected detection, and its details.

import { VERDICTS, codes, review } from "./api.js";
import { $, clamp, formatClockTime, createElement } from "./dom.js";
import { createSpectrogram, drawNeighbours, drawOverlay, getViewExtent } from "./spectrogram.js";

const classSettings = new Map();
const rendered = { image: "", overlay: "", comment: "" };

/** Return the mutable zoom, band and speed of the detection's class. */
export function getClassSettings({ detected_as: label }) {
  if (!classSettings.has(label)) {
    const { zoom = 4, speed = 1 } = review.classes.find((scale) => scale.label === label) ?? {};
    classSettings.set(label, { zoom, speed, band: 1 });
  }
  return classSettings.get(label);
}

/** Return the large view, with one pixel of its image for each pixel of the screen. */
export function getDetailView(detection) {
  const { zoom, band } = getClassSettings(detection);
  const countPixels = (length, maximum) => clamp(32 * Math.ceil((length * devicePixelRatio) / 32), 32, maximum);
  return { zoom, band, columns: countPixels($("#stage").clientWidth, 2560), rows: countPixels($("#stage").clientHeight, 640) };
}

/** Store `values` as the state of `part`, and return true if they differ from the previous ones. */
function updateRendered(part, ...values) {
  const previous = rendered[part];
  return (rendered[part] = JSON.stringify(values)) !== previous;
}

export function drawDetail(detection) {
  $("#detail").classList.toggle("empty", !detection);
  if (!detection) return;
  const verdict = VERDICTS[codes[detection.id]] ?? "removed";
  Object.assign($("#verdict"), { className: verdict, textContent: verdict });
  $("#label").textContent = detection.label;
  if (updateRendered("comment", detection.id, detection.comment)) $("#comment").value = detection.comment;
  $("#details").replaceChildren(
    ...listDetails(detection).flatMap(([name, text, title = text]) => [createElement("dt", {}, name), createElement("dd", { title }, text)]),
  );
  Object.assign($("#detection-link"), { href: detection.url ?? "", hidden: !detection.url });
  const view = getDetailView(detection);
  if (updateRendered("image", detection.id, view)) {
    $("#large").replaceChildren(createSpectrogram(detection, view));
    const { start, length, topHz } = getViewExtent(detection, view);
    drawAxis($("#frequencies"), "bottom", 0, topHz, 5, (hz) => (topHz > 2000 ? `${hz / 1000} kHz` : `${hz} Hz`));
    drawAxis($("#seconds"), "left", start, length, Math.max($("#stage").clientWidth / 70, 4), (seconds) => `${seconds} s`);
  }
  if (!updateRendered("overlay", rendered.image, review.revision, codes.length)) return;
  drawOverlay($("#large").firstChild, detection, view);
  drawNeighbours($("#large").firstChild, detection, view).catch(() => {});
}

function listDetails(detection) {
  const { score, snr_db, box, file, buoy, site, start_utc, channel, analyst } = detection;
  const band = box.high_hz && `${Math.round(box.low_hz)}–${Math.round(box.high_hz)} Hz`;
  const snrText = snr_db !== null && `SNR ${snr_db.toFixed(0)} dB`;
  const joinParts = (...parts) => parts.filter(Boolean).join(" · ");
  const relabelled = detection.label !== detection.detected_as && `as ${detection.detected_as}`;
  return [
    ["Score", joinParts(detection.is_drawn ? "none: drawn" : score?.toFixed(3), relabelled, analyst && `judged by ${analyst}`)],
    ["Call", joinParts(`${(box.end_s - box.start_s).toFixed(2)} s`, band, snrText)],
    ["UTC", start_utc?.slice(0, 19).replace("T", " ")],
    ["Site", joinParts(site, buoy !== site && buoy, `channel ${channel}`)],
    ["File", file && joinParts(formatClockTime(detection.start_s), file.split("/").at(-1)), `${file}, ${detection.start_s.toFixed(2)} s`],
  ].filter(([, text]) => text);
}

function drawAxis(axis, side, start, length, maxTicks, formatTick) {
  const decade = 10 ** Math.floor(Math.log10(length / maxTicks));
  const step = decade * [1, 2, 5, 10].find((factor) => length / (factor * decade) <= maxTicks);
  axis.replaceChildren();
  for (let count = Math.ceil(start / step); count * step <= start + length; count++) {
    const tick = createElement("span", {}, formatTick(Number((count * step).toPrecision(6))));
    tick.style[side] = `${(100 * (count * step - start)) / length}%`;
    axis.append(tick);
  }
}
