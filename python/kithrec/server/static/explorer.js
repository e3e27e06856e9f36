// Whatever comes from the server is set as textContent, and IDs stay strings throughout.
"use strict";

const $ = id => document.getElementById(id);
const state = { model: null, user: null, session: [], conditions: [] };
const latest = {};

class Superseded extends Error {}

// Of the calls with one `slot`, only the last is answered, so a slow answer never replaces a newer one.
async function call(slot, route, query, body) {
  const turn = latest[slot] = Symbol();
  const token = sessionStorage.getItem("token");
  const response = await fetch(`v1/${route}?${new URLSearchParams(query)}`, {
    method: body ? "POST" : "GET",
    headers: { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) },
    body: body && JSON.stringify(body),
  }).catch(() => { throw new Error("The server does not answer."); });
  const answer = await response.json().catch(() => ({}));
  if (latest[slot] !== turn) throw new Superseded();
  if (response.status === 401) {
    sessionStorage.removeItem("token");
    $("detail").close();
    $("sign-in").hidden = false;
    $("explorer").hidden = true;
    $("token").select();
    $("token").focus();
    throw token ? new Error("That is not the token.") : new Superseded();
  }
  if (!response.ok) throw new Error(answer.detail?.[0]?.msg ?? `The server answered with status ${response.status}.`);
  return answer;
}

const guarded = job => async (...given) => {
  try {
    $("fault").hidden = true;
    await job(...given);
  } catch (error) {
    if (!(error instanceof Superseded)) Object.assign($("fault"), { hidden: false, textContent: error.message });
  }
};

const element = (tag, className, textContent) => Object.assign(document.createElement(tag), { className, textContent });
const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
const figure = number => Math.abs(number) >= 0.1 ? number.toFixed(2) : String(+number.toPrecision(2));

function button(text, label, act) {
  const made = Object.assign(element("button", "", text), { type: "button", onclick: guarded(act) });
  made.setAttribute("aria-label", label);
  return made;
}

// `lines` are pairs of a class and a text.
function row(lines, act, ...others) {
  const main = Object.assign(element(act ? "button" : "div", "main", ""), act && { type: "button", onclick: guarded(act) });
  main.append(...lines.filter(([, text]) => text).map(([name, text]) => element("span", name, text)));
  const made = document.createElement("li");
  made.append(main, ...others.filter(Boolean));
  return made;
}

// The keyboard keeps its place in a list that is made anew.
function fill(id, rows) {
  const place = [...$(id).children].findIndex(child => child.contains(document.activeElement));
  $(id).replaceChildren(...rows);
  if (place >= 0) (rows[Math.min(place, rows.length - 1)]?.querySelector("button") ?? $("list-title")).focus();
}

const similarButton = item => button("Similar", `Items similar to ${item.name}`, () => showSimilar(item));

function addToSession(item) {
  state.user = null;
  state.session.push(item);
  return refresh();
}

function chooseUser(user) {
  Object.assign(state, { user, session: [] });
  return refresh();
}

async function search() {
  const search = $("search").value;
  const [{ users }, { items }] = await Promise.all([
    call("users", "users", { search, n: 4 }),
    call("items", "items", { search, n: 12 }),
  ]);
  const nothing = () => [row([["quiet", "None found"]])];
  fill("users", users.length ? users.map(user => row([["", user]], () => chooseUser(user))) : nothing());
  fill("items", items.length ? items.map(item => row([["", item.name]], () => addToSession(item), similarButton(item))) : nothing());
}

async function showHistory() {
  $("clear").hidden = state.user === null && !state.session.length;
  if (state.user === null) {
    latest.history = null;
    $("who").textContent = "A visitor's session";
    $("who-note").textContent = state.session.length ? "The latest first. Nothing is stored." : "Click items to add them here, or find a user.";
    const remove = place => () => { state.session.splice(place, 1); return refresh(); };
    fill("history", state.session.map((item, place) => row([["", item.name]], null, button("Remove", `Remove ${item.name}`, remove(place)))).reverse());
    return;
  }
  $("who").textContent = `User ${state.user}`;
  $("who-note").textContent = "This model was saved without histories.";
  if (!state.model.has_histories) return fill("history", []);
  const history = await call("history", "history", { user: state.user, n: 100 });
  const pending = history.pending_events ? `, with ${count(history.pending_events, "event")} since the last update` : "";
  $("who-note").textContent = count(history.total, "item") + pending;
  // A browsed item's value is only its kind's.
  const amount = ({ value, kind }) => value < 0 ? "disliked" : (kind ? value <= 1 : value === 1) ? "" : `× ${+value.toPrecision(4)}`;
  const deed = item => element("span", "quiet", [item.kind, amount(item)].filter(Boolean).join(" "));
  fill("history", history.items.map(item => row([["", item.name]], () => addToSession(item), deed(item))));
}

function reasonOf({ item, reason, reason_id: id, reason_name: name }) {
  if (id === item && name !== null && state.model.kinds.includes(reason)) return `Their own: ${reason}`;
  const cause = name ?? id;
  return {
    "seen before": "Seen before", "similar to": `Similar to ${cause}`, follows: `Often follows ${cause}`, "bought with": `Often bought with ${cause}`,
    friend: `Their friend ${cause} has this taste`, profile: "Liked by people like them",
    trending: "Trending", popular: "Popular", new: "New",
  }[reason];
}

function shownColumns() {
  const ruled = [$("cap-column").value, ...state.conditions.map(([column]) => column)].filter(Boolean);
  const plain = state.model.columns.filter(({ kind }) => kind === "category" || kind === "number").slice(0, 4);
  return [...new Set([...ruled, ...plain.map(({ name }) => name)])];
}

async function showList() {
  const hasHistory = state.user === null || state.model.has_histories;
  $("exclude-seen").disabled = !hasHistory;
  const answer = await call("list", "recommendations", {}, {
    ...(state.user === null ? { session: state.session.map(({ item }) => item) } : { user: state.user }),
    ...($("cap-column").value && { max_per: [$("cap-column").value, Math.max(Math.round($("cap").value), 1)] }),
    where: state.conditions,
    show: shownColumns(),
    diversity: Number($("diversity").value),
    exclude_seen: hasHistory && $("exclude-seen").checked,
    reasons: hasHistory,
  });
  const labelled = ([name, value]) => typeof value === "string" && /\p{L}/u.test(value) && !/^(true|false|yes|no)$/i.test(value) ? value : `${name} ${value}`;
  const features = item => Object.entries(item.features ?? {}).filter(([, value]) => value !== null).map(labelled).join(" · ");
  $("status").textContent = answer.items.length ? (answer.warnings ?? []).join(" ") : "No item meets these rules.";
  fill("list", answer.items.map(item => row(
    [["", item.name], ["reason", reasonOf(item)], ["quiet", features(item)]],
    () => addToSession(item),
    element("span", "quiet", figure(item.score)),
    state.user !== null && hasHistory && button("Why", `Why ${item.name}`, () => showShares(item)),
    similarButton(item),
  )));
  if (answer.fit_id !== state.model.fit_id) describe(await call("model", "model", {}));
}

function refresh() {
  const remove = place => () => { state.conditions.splice(place, 1); return refresh(); };
  fill("conditions", state.conditions.map((condition, place) => {
    const made = document.createElement("li");
    made.append(button(`${condition.join(" ")} ×`, `Remove the filter ${condition.join(" ")}`, remove(place)));
    return made;
  }));
  return Promise.all([showHistory(), showList()]);
}

function showDetail(title, note, rows) {
  $("detail-title").textContent = title;
  $("detail-note").textContent = note;
  $("detail-rows").replaceChildren(...rows);
  if (!$("detail").open) $("detail").showModal();
}

async function showSimilar({ item, name }) {
  const answer = await call("detail", "similar", { item, n: 10 });
  const add = other => () => { $("detail").close(); return addToSession(other); };
  showDetail(`Similar to ${name}`, (answer.warnings ?? [`Its ID is ${item}.`]).join(" "),
    answer.items.map(other => row([["", other.name]], add(other), element("span", "quiet", figure(other.score)))));
}

// Blend has a share for each signal of each item, which are shown as one.
async function showShares({ item, name }) {
  const answer = await call("detail", "explanation", { user: state.user, item });
  const causes = new Map();
  for (const { kind, id, name, share, signal } of answer.shares.sort((a, b) => b.share - a.share)) {
    const key = id === null ? kind : `${kind} ${id}`;
    if (!causes.has(key)) causes.set(key, { title: kind === "friend" && id !== null ? `Their friend ${id}` : name ?? (kind === "signal" ? "Other signals" : kind), share: 0, signals: [] });
    causes.get(key).share += share;
    if (signal && signal !== kind && share > 0) causes.get(key).signals.push(signal);
  }
  const parts = [...causes.values()].sort((a, b) => Math.abs(b.share) - Math.abs(a.share));
  const rest = parts.splice(9);
  parts.sort((a, b) => b.share - a.share);
  const isExact = answer.method === "exact";
  if (isExact && rest.length) parts.push({ title: `${rest.length} more`, share: rest.reduce((sum, { share }) => sum + share, 0), signals: [] });
  const largest = Math.max(...parts.map(({ share }) => Math.abs(share))) || 1;
  const note = isExact ? "The shares sum to it." : "Each share is how far it would fall without that.";
  showDetail(`Why ${name}`, `The score is ${figure(answer.score)}. ${note}`, parts.map(({ title, share, signals }) => {
    const bar = element("span", share < 0 ? "bar against" : "bar", "");
    bar.style.width = `${5 * Math.abs(share) / largest}rem`;
    return row([["", title], ["quiet", signals.slice(0, 3).join(", ")]], null, bar, element("span", "quiet share", largest < 0.1 ? figure(share) : share.toFixed(2)));
  }));
}

const chosenColumn = () => state.model.columns.find(({ name }) => name === $("column").value);
const showExamples = () => $("examples").replaceChildren(...(chosenColumn()?.examples ?? []).map(value => new Option(value, value)));

function describe(model) {
  state.model = model;
  $("about").textContent = `${model.model} · ${count(model.users, "user")} · ${count(model.items, "item")} · fit ${model.fit_id}`;
}

async function start() {
  const model = await call("model", "model", {});
  $("sign-in").hidden = true;
  $("explorer").hidden = false;
  describe(model);
  const options = kinds => kinds.flatMap(wanted => model.columns.filter(({ kind }) => kind === wanted)).map(({ name }) => new Option(name, name));
  $("column").replaceChildren(...options(["category", "tags", "number", "date", "text"]));
  $("cap-column").replaceChildren($("cap-column").options[0], ...options(["category", "tags"]));
  $("catalogue-rules").hidden = !$("column").length;
  showExamples();
  $("search").focus();
  await Promise.all([search(), refresh()]);
}

$("sign-in").onsubmit = guarded(event => {
  event.preventDefault();
  sessionStorage.setItem("token", $("token").value.trim());
  return start();
});
$("rules").onsubmit = guarded(async event => {
  event.preventDefault();
  if (!$("value").value.trim()) return;
  const condition = [$("column").value, $("operator").value, $("value").value];
  state.conditions.push(condition);
  try {
    await refresh();
    $("value").value = "";
  } catch (error) {
    if (error instanceof Superseded) return;
    state.conditions = state.conditions.filter(other => other !== condition);
    await refresh();
    throw error;
  }
});
const chooseFirst = guarded(async () => {
  await search();
  document.querySelector("#users button, #items button")?.click();
});
$("search").oninput = guarded(search);
$("search").onkeydown = event => { if (event.key === "Enter" && !event.isComposing) chooseFirst(); };
$("column").onchange = showExamples;
$("clear").onclick = guarded(() => { $("search").focus(); return chooseUser(null); });
for (const id of ["exclude-seen", "diversity", "cap", "cap-column"]) $(id).onchange = guarded(refresh);
guarded(start)();
