"use strict";
const $ = (id) => document.getElementById(id);
const data = JSON.parse($("data").textContent);
const bytes = (text) => Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
const floats = (text) => new Float32Array(bytes(text).buffer);
const asText = (text) => text.replace(/&/g, "&amp;").replace(/</g, "&lt;"); // Plotly reads tags
const recordings = floats(data.recording), starts = floats(data.start_s);
const PALETTE = [...palette()], GREY = "#c4cad0", MOST_IN_SVG = 3000;

function* palette() {
  yield* ["#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#6a3d9a", "#8c6d1f"];
  for (let n = 0; n < 16; n++) yield `hsl(${Math.round(n * 137.5 + 75) % 360}, 70%, ${[42, 28, 64][n % 3]}%)`;
}

const sheets = new Map();
async function drawChunk(canvas, chunk) {
  const [height, width, side] = data.thumbnail, sheet = Math.floor(chunk / side ** 2), place = chunk % side ** 2;
  if (sheets.size > 400) sheets.clear();
  if (!sheets.has(sheet)) sheets.set(sheet, createImageBitmap(new Blob([bytes($(`sheet-${sheet}`).textContent)])));
  canvas.dataset.chunk = chunk;
  const image = await sheets.get(sheet);
  if (Number(canvas.dataset.chunk) !== chunk) return;
  Object.assign(canvas, { width, height });
  canvas.getContext("2d").drawImage(image, (-place % side) * width, -Math.floor(place / side) * height);
}

const nameOf = (chunk) => `${data.paths[recordings[chunk]]}, from ${+starts[chunk].toFixed(2)} s`;

/** A function from a chunk to its number or code under one key. */
function valuesOf(key) {
  const values = key.numbers ? floats(key.numbers) : key.codes ? bytes(key.codes) : null;
  return (chunk) => (values ? values[key.by_chunk ? chunk : recordings[chunk]] : 0);
}

function scatter(id, [xs, ys], axes, firstKey) {
  const plot = $(id), select = $(`${id}-key`), x = floats(data[xs]), y = floats(data[ys]);
  const keys = data.colours.length ? data.colours : [{ name: "nothing", values: ["all"] }];
  const chunks = [...x.keys()].filter((chunk) => !Number.isNaN(x[chunk]));
  const size = chunks.length > 20000 ? 3 : chunks.length > 2000 ? 5 : 8;
  select.append(...keys.map((key) => new Option(key.name, key.name, false, key.name === firstKey)));
  let key, valueOf, groups;

  function draw() {
    valueOf = valuesOf((key = keys[select.selectedIndex]));
    groups = key.values ? key.values.map(() => []) : [[], []];
    for (const chunk of chunks) groups[key.values ? valueOf(chunk) : +Number.isNaN(valueOf(chunk))].push(chunk);
    const traces = groups.map((members, n) => ({
      type: chunks.length > MOST_IN_SVG ? "scattergl" : "scatter",
      mode: "markers",
      hoverinfo: "none",
      x: Float32Array.from(members, (chunk) => x[chunk]),
      y: Float32Array.from(members, (chunk) => y[chunk]),
      name: key.values && asText(key.values[n].slice(0, 40)),
      marker: n && n === groups.length - 1 ? { size, color: GREY }
        : key.values ? { size, color: PALETTE[n], opacity: 0.8 }
        : { size, color: Float32Array.from(members, valueOf), colorscale: "Viridis", showscale: true },
    }));
    const layout = {
      ...structuredClone(axes), showlegend: Boolean(key.codes), legend: { itemsizing: "constant" },
      margin: { l: 55, r: 10, t: 25, b: 45 }, hovermode: "closest", uirevision: id,
    };
    return Plotly.react(plot, traces, layout, { displaylogo: false, responsive: true, modeBarButtonsToRemove: ["select2d", "lasso2d", "sendChartToCloud"] });
  }

  const chunkAt = ({ points: [point] }) => groups[point.curveNumber][point.pointNumber];
  select.onchange = draw;
  draw().then(() => {
    plot.on("plotly_hover", (event) => {
      const chunk = chunkAt(event), tip = $("tip"), { clientX, clientY } = event.event;
      const value = key.values ? key.values[valueOf(chunk)] : +valueOf(chunk).toPrecision(6);
      tip.lastChild.textContent = `${nameOf(chunk).split(/[\\/]/).pop()}\n${key.name}: ${value}`;
      tip.hidden = false;
      if (data.thumbnail) drawChunk(tip.firstChild, chunk);
      else tip.firstChild.hidden = true;
      tip.style.left = `${Math.max(clientX + 330 < innerWidth ? clientX + 16 : clientX - 320, 0)}px`;
      tip.style.top = `${Math.max(Math.min(clientY + 16, innerHeight - 300), 0)}px`;
    });
    plot.on("plotly_unhover", () => ($("tip").hidden = true));
    plot.on("plotly_click", (event) => $("picked") && ($("picked").textContent = nameOf(chunkAt(event))));
    plot.dataset.drawn = true;
  });
}

/** Only what is scrolled to gets drawn. */
function whenSeen(element, action) {
  new IntersectionObserver((entries, observer) => {
    if (entries.some((entry) => entry.isIntersecting)) observer.disconnect(), action();
  }, { rootMargin: "300px" }).observe(element);
}

const hidden = { visible: false }, titled = (text) => ({ title: { text }, zeroline: false });
if ($("map")) scatter("map", ["x", "y"], { xaxis: hidden, yaxis: hidden }, "cluster");
if ($("plane")) {
  const axes = { xaxis: titled("Entropy"), yaxis: titled("Complexity (EGCI)") };
  whenSeen($("plane"), () => scatter("plane", ["entropy", "egci"], axes, "site"));
}
for (const canvas of document.querySelectorAll(".examples canvas")) {
  const chunk = Number(canvas.dataset.chunk);
  [canvas.height, canvas.width] = data.thumbnail;
  canvas.title = nameOf(chunk);
  whenSeen(canvas, () => drawChunk(canvas, chunk));
}
