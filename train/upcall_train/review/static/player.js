// Playback, with a playhead on the large view.

import { requestApi } from "./api.js";
import { getClassSettings } from "./detail.js";
import { $, showStatus } from "./dom.js";
import { getViewExtent } from "./spectrogram.js";

const playhead = $("#playhead");
let context;
let playing = null;
let lastPlayedId = null;

export const isPlaying = () => playing !== null;

export function stop() {
  playing?.node?.stop();
  playing = null;
  playhead.hidden = true;
}

export const autoplay = (detection) => $("#autoplay").checked && lastPlayedId !== detection.id && play(detection);

/** Play the call, or all of the large view. */
export async function play(detection, isWholeView = false) {
  stop();
  if (!detection) return;
  lastPlayedId = detection.id;
  const { zoom, band, speed } = getClassSettings(detection);
  const playback = (playing = {});
  context ??= new AudioContext();
  context.resume();
  let response, buffer;
  try {
    response = await requestApi(`audio/${detection.id}`, { zoom: isWholeView ? zoom : 1, band, speed });
    buffer = await context.decodeAudioData(await response.arrayBuffer());
  } catch (error) {
    if (playing === playback) stop();
    return showStatus(error.message);
  }
  if (playing !== playback) return;
  playback.node = new AudioBufferSourceNode(context, { buffer });
  playback.node.connect(context.destination);
  playback.node.onended = () => playing === playback && stop();
  playback.node.start();

  const startTime = context.currentTime;
  const visibleSpan = getViewExtent(detection, { zoom });
  const updatePlayhead = () => {
    if (playing !== playback) return;
    const seconds = Number(response.headers.get("Start-Seconds")) + (context.currentTime - startTime) * speed;
    playhead.style.left = `${(100 * (seconds - visibleSpan.start)) / visibleSpan.length}%`;
    playhead.hidden = false;
    requestAnimationFrame(updatePlayhead);
  };
  updatePlayhead();
}
