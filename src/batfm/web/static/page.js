// What every part of the page needs: elements, words, messages and the server.
// Text from users only ever goes into text nodes.

export const $ = (id) => document.getElementById(id);

export function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter((child) => child || child === 0));
  return element;
}

/** A name or label, isolated so that it cannot reorder the text around it. */
export const own = (text, className = "") => make("span", { className }, make("bdi", {}, text));

let words = {};
export const t = (key, values = {}) => words[key].replace(/\{(\w+)\}/g, (_, name) => values[name]);
export const number = (value, options) => value.toLocaleString(document.documentElement.lang, options);
export const percent = (share) => number(share, { style: "percent" });

export async function speak(language) {
  words = await api(`lang/${language}.json`);
  Object.assign(document.documentElement, { lang: language, dir: language === "ar" ? "rtl" : "ltr" });
  for (const element of document.querySelectorAll("[data-t]")) element.textContent = t(element.dataset.t);
  for (const element of document.querySelectorAll("[data-t-label]")) {
    element.ariaLabel = element.placeholder = t(element.dataset.tLabel);
  }
}

let fading;
export function toast(text, isProblem = false) {
  Object.assign($("toast"), { textContent: text, className: isProblem ? "problem" : "" });
  clearTimeout(fading);
  fading = setTimeout(() => $("toast").replaceChildren(), 1500 + 70 * text.length);
}

export async function request(url, options) {
  const response = await fetch(url, options).catch(() => {
    throw new Error(t("offline"));
  });
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({}));
  throw new Error(response.status === 409 ? t("too_few") : (detail ?? response.statusText));
}

export async function api(url, method = "GET", body = undefined) {
  const headers = { "Content-Type": "application/json" };
  return (await request(url, { method, headers, body: JSON.stringify(body) })).json();
}

addEventListener("unhandledrejection", (event) => toast(event.reason.message, true));
