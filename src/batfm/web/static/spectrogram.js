// The picture of a recording, with its calls and buzzes, and its slowed sound.

import { $, api, make, number, t } from "./page.js";

const BEFORE = 10, AFTER = 16; // columns kept around each call
const WHOLE_WIDTH = 1200;
const STOPS = [...$("colours").querySelectorAll("[tableValues]")].map((channel) =>
  channel.getAttribute("tableValues").split(" ").map(Number));
const COLOURS = Array.from({ length: 256 }, (_, level) => {
  const place = (level / 256) * (STOPS[0].length - 1), low = Math.floor(place);
  return STOPS.map((stops) => 255 * (stops[low] + (place - low) * (stops[low + 1] - stops[low])));
});

let shown = null; // the server's view, with its pixels and the columns that are drawn
let asked = 0;
const audio = $("audio");

export async function showSound(id, page = 0) {
  const turn = ++asked;
  audio.pause();
  shown = null; // or the last recording's sound could be played under this one's name
  $("play").disabled = true;
  $("sheet").style.opacity = 0.3;
  const view = await api(`api/recordings/${id}/view?page=${page}`);
  const image = make("img", { src: `data:image/jpeg;base64,${view.picture}` });
  await image.decode();
  if (turn !== asked) return;
  const { width, height } = image, context = new OffscreenCanvas(width, height).getContext("2d");
  context.drawImage(image, 0, 0);
  shown = { ...view, id, page, width, height, pixels: context.getImageData(0, 0, width, height).data };
  if (view.slowed) audio.src = `api/recordings/${id}/sound?page=${page}`;
  $("play").disabled = false;
  $("sheet").style.opacity = 1;
  redraw();
  moveTo(view.loudest / width);
  $("playhead").style.left = 0;
}

export function redraw() {
  if (!shown) return;
  const { width, calls, buzzes, pages, page } = shown;
  const kept = new Uint8Array(width).fill(!$("compact").checked || !calls.length);
  for (const [start, end] of [...calls, ...buzzes]) kept.fill(1, Math.max(start - BEFORE, 0), end + AFTER);
  const columns = (shown.columns = [...kept.keys()].filter((column) => kept[column]));
  const stretch = Math.min(Math.max(($("scroller").clientWidth - 56) / columns.length, 1.5), 4);
  $("sheet").style.width = `${columns.length * stretch}px`;
  paint($("detail"), columns.map((column) => [column, column + 1]), 1);
  const step = Math.max(width / WHOLE_WIDTH, 1);
  const pools = Array.from({ length: width / step }, (_, n) => [n, n + 1].map((x) => Math.floor(x * step)));
  paint($("whole"), pools, 4);

  const seams = columns.filter((column, n) => n && column - columns[n - 1] > 1);
  $("marks").replaceChildren(...marks(shareOf, t("buzz")), ...seams.map((x) => mark([x, x], shareOf, "seam")));
  $("whole-marks").replaceChildren(...marks((column) => column / width, ""));
  $("axis").replaceChildren(...ticks());
  $("found").replaceChildren(
    make("span", {}, t("calls", { count: number(calls.length) })),
    make("span", {}, t("buzzes", { count: number(buzzes.length) })),
  );
  $("pager").hidden = pages === 1;
  Object.assign($("page"), { max: pages, value: page + 1 });
  $("pages").textContent = `/ ${number(pages)}`;
  $("play").hidden = !shown.slowed;
  namePlay();
}

/** Each pixel shows the loudest of those that it stands for, so that no short call vanishes. */
function paint(canvas, spans, rows) {
  const { pixels, width, height } = shown;
  const image = new ImageData(spans.length, height / rows);
  for (let y = 0, at = 0; y < height; y += rows) {
    for (const [first, stop] of spans) {
      let level = 0;
      for (let row = y; row < y + rows; row++) {
        for (let x = first; x < stop; x++) level = Math.max(level, pixels[4 * (row * width + x)]);
      }
      const colour = COLOURS[level];
      for (let channel = 0; channel < 3; channel++) image.data[at++] = colour[channel];
      image.data[at++] = 255;
    }
  }
  Object.assign(canvas, { width: image.width, height: image.height });
  canvas.getContext("2d").putImageData(image, 0, 0);
}

function shareOf(column) {
  const place = shown.columns.findIndex((drawn) => drawn >= column);
  return place < 0 ? 1 : place / shown.columns.length;
}

function marks(place, caption) {
  return [
    ...shown.calls.map((span) => mark(span, place, "call")),
    ...shown.buzzes.map((span) => mark(span, place, "buzz", caption)),
  ];
}

function mark([start, end], place, className, caption) {
  const element = make("div", { className }, caption);
  element.style.left = `${100 * place(start)}%`;
  element.style.width = `${100 * (place(end) - place(start))}%`;
  return element;
}

function* ticks() {
  if (!shown.band_hz) return;
  const [low, high] = shown.band_hz, step = high > 24_000 ? 20_000 : 2000;
  for (let hz = step * Math.ceil(low / step); hz < high - step / 2; hz += step) {
    const tick = make("span", {}, `${hz / 1000} kHz`);
    tick.style.bottom = `${(100 * (hz - low)) / (high - low)}%`;
    yield tick;
  }
}

function moveTo(share) {
  $("playhead").style.left = `${100 * share}%`;
  $("scroller").scrollLeft = shareOf(share * shown.width) * $("sheet").clientWidth - $("scroller").clientWidth / 2;
}

function namePlay() {
  $("play").textContent = audio.paused ? t(shown.slowed > 1 ? "play_slowed" : "play") : t("pause");
}

export function playOrPause() {
  if (!audio.paused) audio.pause();
  else if (shown?.slowed) audio.play().catch((error) => error.name === "AbortError" || Promise.reject(error));
}

function follow() {
  if (audio.paused || !shown) return;
  if (audio.duration) moveTo(audio.currentTime / audio.duration);
  requestAnimationFrame(follow);
}

audio.onplay = () => (namePlay(), follow());
audio.onpause = namePlay;
$("play").onclick = playOrPause;
$("compact").onchange = redraw;
$("page").onchange = () => shown && $("page").reportValidity() && showSound(shown.id, Math.max($("page").value - 1, 0));
$("overview").onclick = (event) => {
  if (!shown) return;
  const { left, width } = $("overview").getBoundingClientRect(), share = (event.clientX - left) / width;
  moveTo(share);
  audio.currentTime = share * shown.width * shown.hop_s * shown.slowed;
};
