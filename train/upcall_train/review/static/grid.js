// One page of small spectrograms, as many as fit the window.

import { VERDICTS, codes, detections } from "./api.js";
import { $, createElement } from "./dom.js";
import { TILE, createSpectrogram, drawOverlay } from "./spectrogram.js";

const grid = $("#grid");
const TILE_PX = 128;
let renderedIds = "";

export function fitGrid() {
  const countTiles = (pixels, maxCount) => Math.min(Math.max(Math.floor(pixels / TILE_PX), 1), maxCount);
  const [columns, rows] = [countTiles(grid.clientWidth / (grid.clientWidth < 500 ? 0.85 : 1.08), 16), countTiles(grid.clientHeight * 1.1, 6)];
  grid.style.setProperty("--columns", columns);
  grid.style.setProperty("--rows", rows);
  return { columns, size: columns * rows };
}

export function drawGrid(ids, selected, emptyMessage) {
  if (!ids.length) grid.replaceChildren(createElement("p", {}, emptyMessage));
  else if (ids.join() !== renderedIds) grid.replaceChildren(...Array.from(ids, createTile));
  renderedIds = ids.join();
  ids.forEach((id, index) => {
    const tile = grid.children[index];
    tile.className = `tile ${VERDICTS[codes[id]]}`;
    tile.ariaSelected = id === selected;
    const boxKey = JSON.stringify(detections.get(id).box);
    if (tile.dataset.box && tile.dataset.box !== boxKey) drawOverlay(tile.firstChild, detections.get(id), TILE);
    tile.dataset.box = boxKey;
    tile.querySelector(".name").textContent = detections.get(id).label;
  });
}

function createTile(id) {
  const detection = detections.get(id);
  const score = createElement("span", { className: "score" }, detection.score?.toFixed(2) ?? "");
  const caption = createElement("p", {}, createElement("span", { className: "name" }), score);
  const tile = createElement("div", { role: "option" }, createSpectrogram(detection, TILE), caption);
  tile.dataset.id = id;
  return tile;
}
