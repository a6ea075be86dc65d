// Spectrograms, with the detections drawn over them.

import { VERDICTS, buildUrl, fetchJson, requestApi } from "./api.js";
import { clamp, createElement, createSvgElement } from "./dom.js";

const TILE_PIXELS = devicePixelRatio > 1 ? 256 : 144;
export const TILE = { zoom: 1, band: 1, columns: TILE_PIXELS, rows: TILE_PIXELS };
const MAX_CACHED_IMAGES = 300;
const images = new Map();

/** Return the image for a view from an LRU cache. A cache miss starts loading it. */
export function getImage(id, view, fetchPriority = "auto") {
  const src = buildUrl(`spectrogram/${id}`, view);
  const img = images.get(src) ?? createElement("img", { fetchPriority, alt: "", draggable: false, src });
  images.delete(src);
  images.set(src, img);
  if (images.size > MAX_CACHED_IMAGES) images.delete(images.keys().next().value);
  return img;
}

/** Return the extent of a view. Times are seconds relative to the detection's start. */
export function getViewExtent(detection, { zoom, band = 1 }) {
  const length = detection.span_s * zoom;
  return { start: (detection.length_s - length) / 2, length, topHz: detection.top_hz * band };
}

export function createSpectrogram(detection, view) {
  const spectrogram = getImage(detection.id, view, view === TILE ? "auto" : "high");
  const frame = createElement("div", { className: "spectrogram" }, spectrogram);
  const showLoadError = () => {
    spectrogram.remove();
    images.delete(buildUrl(`spectrogram/${detection.id}`, view));
    frame.classList.add("no-audio");
    if (view === TILE) return;
    requestApi(`spectrogram/${detection.id}`, view).catch((error) => frame.append(createElement("p", {}, error.message)));
  };
  spectrogram.onerror = showLoadError;
  if (spectrogram.complete && !spectrogram.naturalWidth) showLoadError();
  drawOverlay(frame, detection, view);
  return frame;
}

/** Draw the other detections in view, of every class. */
export async function drawNeighbours(frame, detection, view) {
  const neighbours = await fetchJson(`neighbours/${detection.id}`, { zoom: view.zoom });
  drawOverlay(frame, detection, view, neighbours);
}

export function drawOverlay(frame, detection, view, neighbours = []) {
  const { start, length, topHz } = getViewExtent(detection, view);
  const x = (seconds) => (100 * (seconds - start)) / length;
  const y = (hz) => clamp(100 * (1 - hz / topHz), 0, 100);
  const drawing = createSvgElement("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" });
  const overlay = createElement("div", { className: "overlay" }, drawing);
  for (const call of [...neighbours, detection]) {
    const { offset_s = 0, box, track } = call;
    const isOtherClass = call.label !== detection.label;
    const className = call === detection ? "selected" : `neighbour ${VERDICTS[call.code]} ${isOtherClass ? "other-class" : ""}`;
    const [left, top] = [x(offset_s + box.start_s), y(box.high_hz || topHz)];
    const size = { width: x(offset_s + box.end_s) - left, height: Math.max(y(box.low_hz || 0) - top, 1) };
    const group = createSvgElement("g", { class: className }, createSvgElement("rect", { x: left, y: top, ...size }));
    const points = track.map((hz, i) => [x(offset_s + (call.length_s * i) / (track.length - 1)), y(hz)]);
    if (track.length > 1) group.append(createSvgElement("polyline", { points: points.join(" ") }));
    drawing.append(group);
    if (!isOtherClass) continue;
    const caption = createElement("span", {}, box.low_hz >= topHz ? `↑ ${call.label}` : call.label);
    Object.assign(caption.style, { left: `${Math.max(left, 0)}%`, top: `max(0px, ${top}% - 15px)` });
    overlay.append(caption);
  }
  frame.querySelector(".overlay")?.remove();
  frame.append(overlay);
}
