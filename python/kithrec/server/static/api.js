// Calls to the server. IDs stay strings throughout.
import { $ } from "./dom.js";

export class Superseded extends Error {}

// What /v1/model and /v1/slots last gave.
export const served = { model: null, slots: [], error: null };

const latest = {};
const names = new Map();
const LISTS = ["recommendations", "similar", "bought-with", "page"];

// Of the calls on one `channel`, only the last is answered, so a slow answer never replaces a newer one.
// A call with no channel is always answered.
export const cancel = channel => latest[channel] = Symbol();

export async function call(channel, route, query, body) {
  const turn = cancel(channel);
  // Browsing is no visit, so it is not recorded. A view may give a variant's name as `preview`.
  if (LISTS.includes(route)) body = { ...body, preview: body.preview || true };
  const token = sessionStorage.getItem("token");
  const response = await fetch(`v1/${route}?${new URLSearchParams(query)}`, {
    method: body ? "POST" : "GET",
    headers: { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) },
    body: body && JSON.stringify(body),
  }).catch(() => { throw new Error("The server does not answer."); });
  const answer = await response.json().catch(() => ({}));
  if (channel && latest[channel] !== turn) throw new Superseded();
  if (response.status === 401) {
    sessionStorage.removeItem("token");
    $("detail").close();
    $("sign-in").hidden = false;
    $("explorer").hidden = $("views").hidden = true;
    $("token").select();
    $("token").focus();
    throw token ? new Error("That is not the token.") : new Superseded();
  }
  if (!response.ok) throw new Error(answer.detail?.[0]?.msg ?? `The server answered with status ${response.status}.`);
  return answer;
}

export const guarded = job => async (...given) => {
  try {
    $("fault").hidden = true;
    await job(...given);
  } catch (error) {
    if (!(error instanceof Superseded)) Object.assign($("fault"), { hidden: false, textContent: error.message });
  }
};

export const remember = ({ item, name }) => names.set(item, name);

// A URL holds only IDs. A search gives an exact ID first.
export async function named(item, channel = null) {
  if (!names.has(item) && item.length <= 200) (await call(channel, "items", { search: item, n: 1 })).items.forEach(remember);
  return { item, name: names.get(item) ?? item };
}
