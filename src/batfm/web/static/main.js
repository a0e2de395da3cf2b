// The queue, vetting and the keyboard.

import { connect, nameRecord } from "./files.js";
import { $, api, make, number, own, percent, speak, t, toast } from "./page.js";
import { assignKeys, caption, keys, showMedia, showRecording } from "./recording.js";
import { playOrPause, redraw } from "./spectrogram.js";

let state, view = "queue", items = [], total = 0, current = null;
const undoable = [];

// Actions run one after another, so each key of a quick run goes to the recording that is next.
let pending = Promise.resolve();
const inTurn = (action) => (pending = pending.then(action).catch((error) => toast(error.message, true)));

async function loadState() {
  state = await api("api/state");
  assignKeys(state.labels);
  const { counts, folders, waiting, failure } = state;
  Object.assign($("done"), { max: Math.max(counts.all, 1), value: counts.vetted });
  $("tally").textContent = t("tally", { done: number(counts.vetted), total: number(counts.all) });
  for (const tab of $("views").children) {
    tab.lastChild.textContent = number(counts[tab.dataset.view]);
    tab.ariaPressed = tab.dataset.view === view;
  }
  const note = failure || (waiting ? t("analysing", { count: number(waiting) }) : "");
  Object.assign($("waiting"), { hidden: !note, textContent: note });
  $("limit").textContent = t("limit", { size: number(state.upload_limit_bytes / 1e6) });
  fill($("label"), t("all_labels"), state.labels, (label) => label);
  fill($("folder"), t("all_folders"), folders, (folder) =>
    folder === folders.at(-1) ? t("uploads") : folder.split(/[\\/]/).slice(-2).join("/"));
}

function fill(select, all, values, nameOf) {
  const options = [new Option(all, ""), ...values.map((value) => new Option(nameOf(value), value))];
  if (options.length === select.length && select[0].text === all) return; // it may be open
  const chosen = select.value;
  select.replaceChildren(...options);
  select.value = values.includes(chosen) ? chosen : "";
}

async function loadList(offset = 0) {
  const filters = Object.fromEntries(["label", "folder", "search"].map((id) => [id, $(id).value]));
  const page = await api(`api/recordings?${new URLSearchParams({ view, offset, ...filters })}`);
  const kept = items.slice(0, offset);
  items = [...kept, ...page.items.filter((item) => !kept.some(({ id }) => id === item.id))];
  total = page.total;
}

function draw() {
  const focused = document.activeElement, list = focused.closest("#list, #palette, #top");
  const place = list && [...list.querySelectorAll("button")].indexOf(focused);
  $("list").replaceChildren(...items.map((item) => make("li", {}, make(
    "button", { onclick: () => inTurn(() => open(item.id, true)), ariaCurrent: item.id === current?.id },
    ...caption(item), own(item.name, "file"),
  ))));
  $("more").hidden = items.length >= total;
  $("undo").disabled = !undoable.length;
  $("recording").hidden = !current;
  $("empty").hidden = Boolean(current);
  const mood = !state.counts.all ? "welcome" : view === "queue" && !state.counts.queue ? "finished" : "nothing";
  $("empty-title").textContent = t(`${mood}_title`);
  $("empty-text").textContent = t(`${mood}_text`);
  if (current) showRecording(current, state.labels, state.has_head, (...choice) => inTurn(() => choose(...choice)));
  if (list && usesTab) list.querySelectorAll("button")[place]?.focus();
}

async function open(id, reveal = false) {
  current = id ? await api(`api/recordings/${id}`) : null;
  draw();
  if (!current) return;
  const row = $("list").querySelector("[aria-current=true]"), list = $("list");
  if (row) list.scrollTop += row.getBoundingClientRect().top - list.getBoundingClientRect().top - list.clientHeight / 3;
  if (reveal) $("recording").scrollIntoView();
  showMedia(current, (other) => inTurn(() => open(other, true)));
}

async function refresh(id) {
  await Promise.all([loadState(), loadList()]);
  if (id || items[0]?.id !== current?.id || !current) return open(id ?? items[0]?.id);
  current = await api(`api/recordings/${current.id}`); // it stays open, and goes on playing
  draw();
}

async function step(by) {
  const place = items.findIndex(({ id }) => id === current?.id) + by;
  if (place >= items.length && items.length < total) await loadList(items.length);
  if (items[place]) await open(items[place].id);
}

const save = (id, labels) => api(`api/recordings/${id}/labels`, "PUT", { labels, vetter: $("vetter").value });

async function vet(labels, stay) {
  const { id, labels: before } = current, saved = await save(id, labels);
  undoable.push({ id, before });
  toast(t("saved", { label: saved.labels.join(" + ") || t("unlabelled") }));
  const place = items.findIndex((item) => item.id === id), leaves = view === "queue" && !stay && place >= 0;
  if (place >= 0) items.splice(place, 1, ...(leaves ? [] : [saved]));
  total -= leaves;
  const next = leaves ? place : place + 1;
  if (next >= items.length && items.length < total) await loadList(items.length);
  await loadState();
  if (stay) {
    current = await api(`api/recordings/${id}`);
    draw();
  } else await open((items[next] ?? (view === "queue" ? items.find((x) => x.id !== id) : saved))?.id);
}

function choose(label, adds) {
  if (!current || !label) return;
  if (!adds && !$("several").checked) return vet([label]);
  const others = current.labels.filter((other) => other !== label);
  return vet(others.length < current.labels.length ? others : [...others, label], true);
}

async function undo() {
  if (!undoable.length) return;
  const { id, before } = undoable.at(-1);
  await save(id, before);
  undoable.pop();
  toast(t("undone"));
  await refresh(id);
}

async function refit() {
  Object.assign($("refit"), { disabled: true, textContent: t("refitting") });
  try {
    const scores = await api("api/refit", "POST");
    const unreadable = scores.unreadable ? ` ${t("unreadable", { count: number(scores.unreadable) })}` : "";
    const values = { score: percent(scores.balanced_accuracy), count: number(scores.tested) };
    toast(t(scores.grouped ? "refitted" : "refitted_ungrouped", values) + unreadable);
    await inTurn(() => refresh(Date.now() - lastKey < 2000 ? current?.id : undefined));
  } finally {
    Object.assign($("refit"), { disabled: false, textContent: t("refit") });
  }
}

async function setLanguage(language) {
  await speak(($("language").value = localStorage.language = language));
  nameRecord();
  redraw();
}

// After a click, Enter and Space are still shortcuts. After Tab, they press the focused button.
let usesTab = false, lastKey = 0;
addEventListener("pointerdown", () => (usesTab = false));
addEventListener("keydown", (event) => {
  const { key, code, shiftKey, target } = event;
  usesTab ||= key === "Tab";
  if (key === "Escape") target.blur?.(), (usesTab = false);
  if (target.matches("input:not([type=checkbox]), select") || document.querySelector("dialog[open]")) return;
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (usesTab && target.matches("button, summary, input") && ["Enter", " "].includes(key)) return;
  // On a keyboard without Latin letters, a key goes by its place.
  const letter = (/^[a-z]$/i.test(key) ? key : (code.match(/^Key(.)$/)?.[1] ?? "")).toLowerCase();
  const rank = code.match(/^(?:Digit|Numpad)([1-5])$/)?.[1];
  const labelling = (action) => () => event.repeat || inTurn(action);
  const action = {
    "/": () => $("new-label").focus(),
    "?": () => $("help").showModal(),
    " ": playOrPause,
    ArrowDown: () => inTurn(() => step(1)),
    ArrowUp: () => inTurn(() => step(-1)),
    Backspace: labelling(undo),
    Enter: labelling(() => current && (current.labels.length ? step(1) : current.prediction && vet(current.prediction.labels))),
  }[key]
    ?? (rank && labelling(() => choose(current?.prediction?.top[rank - 1]?.[0], shiftKey)))
    ?? (keys.has(letter) && labelling(() => choose(keys.get(letter), shiftKey)));
  if (!action) return;
  event.preventDefault();
  lastKey = Date.now();
  action();
});

for (const tab of $("views").children) tab.onclick = () => inTurn(() => ((view = tab.dataset.view), refresh()));
for (const name of ["add", "export", "help"]) $(`open-${name}`).onclick = () => $(name).showModal();
let typing;
$("search").oninput = () => (clearTimeout(typing), (typing = setTimeout(() => inTurn(() => refresh()), 200)));
$("label").onchange = $("folder").onchange = () => inTurn(() => refresh());
$("more").onclick = () => inTurn(() => loadList(items.length).then(draw));
$("previous").onclick = () => inTurn(() => step(-1));
$("next").onclick = () => inTurn(() => step(1));
$("undo").onclick = () => inTurn(undo);
$("refit").onclick = refit;
$("vetter").value = localStorage.vetter ?? "";
$("vetter").oninput = () => (localStorage.vetter = $("vetter").value);
$("language").onchange = () => inTurn(() => setLanguage($("language").value).then(() => refresh(current?.id)));
$("typed").onsubmit = (event) => {
  event.preventDefault();
  const labels = $("new-label").value.split(/[,;،]/).filter((label) => label.trim());
  const stay = $("several").checked;
  $("new-label").value = "";
  document.activeElement.blur();
  if (labels.length) inTurn(() => vet(stay ? [...current.labels, ...labels] : labels, stay));
};
connect({ limit: () => state.upload_limit_bytes, refresh: (id) => inTurn(() => refresh(id)) });

// While the server embeds new recordings, the list fills in. The open one stays open.
setInterval(() => state?.waiting && inTurn(async () => {
  await Promise.all([loadState(), loadList()]);
  current ? draw() : await open(items[0]?.id);
}), 1500);

const offered = [...$("language").options].map((option) => option.value);
const wanted = [localStorage.language, ...navigator.languages.map((tag) => tag.slice(0, 2)), "en"];
inTurn(() => setLanguage(wanted.find((language) => offered.includes(language))).then(() => refresh()));
