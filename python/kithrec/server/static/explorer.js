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
  });
  const answer = await response.json();
  if (latest[slot] !== turn) throw new Superseded();
  if (response.status === 401) {
    $("sign-in").hidden = false;
    $("explorer").hidden = true;
    $("token").focus();
    throw token ? new Error("That is not the token.") : new Superseded();
  }
  if (!response.ok) throw new Error(answer.detail[0].msg);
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
  const amount = value => element("span", "quiet", value < 0 ? "disliked" : value === 1 ? "" : `× ${+value.toPrecision(4)}`);
  fill("history", history.items.map(item => row([["", item.name]], () => addToSession(item), amount(item.value))));
}

function reasonOf({ reason, reason_id: id, reason_name: name }) {
  const cause = name ?? id;
  return {
    "bought before": "Had before", "similar to": `Similar to ${cause}`, follows: `Often follows ${cause}`,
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
  const answer = await call("list", "recommendations", {}, {
    ...(state.user === null ? { items: state.session.map(({ item }) => item) } : { user: state.user }),
    ...($("cap-column").value && { max_per: [$("cap-column").value, Math.max(Math.round($("cap").value), 1)] }),
    where: state.conditions,
    show: shownColumns(),
    diversity: Number($("diversity").value),
    exclude_seen: hasHistory && $("exclude-seen").checked,
    reasons: hasHistory,
  });
  const features = item => Object.entries(item.features ?? {}).filter(([, value]) => value !== null).map(([name, value]) => `${name} ${value}`).join(" · ");
  $("status").textContent = answer.items.length ? (answer.warnings ?? []).join(" ") : "No item meets these rules.";
  fill("list", answer.items.map(item => row(
    [["", item.name], ["reason", reasonOf(item)], ["quiet", features(item)]],
    () => addToSession(item),
    element("span", "quiet", item.score.toFixed(2)),
    state.user !== null && hasHistory && button("Why", `Why ${item.name}`, () => showShares(item)),
    similarButton(item),
  )));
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
    answer.items.map(other => row([["", other.name]], add(other), element("span", "quiet", other.score.toFixed(2)))));
}

async function showShares({ item, name }) {
  const answer = await call("detail", "explanation", { user: state.user, item, n: 8 });
  const note = answer.method === "exact" ? "The shares sum to it." : "Each share is how far it would fall without that.";
  const title = share => share.name ?? share.id ?? share.signal ?? share.kind;
  showDetail(`Why ${name}`, `The score is ${answer.score.toFixed(3)}. ${note}`, answer.shares.map(share => row(
    [["", title(share)], ["quiet", share.id !== null && (share.signal ?? share.kind)]], null, element("span", "quiet", share.share.toFixed(3)))));
}

const chosenColumn = () => state.model.columns.find(({ name }) => name === $("column").value);
const showExamples = () => $("examples").replaceChildren(...(chosenColumn()?.examples ?? []).map(value => new Option(value, value)));

async function start() {
  const model = state.model = await call("model", "model", {});
  $("sign-in").hidden = true;
  $("explorer").hidden = false;
  $("about").textContent = `${model.model} · ${count(model.users, "user")} · ${count(model.items, "item")} · fit ${model.fit_id}`;
  const options = kinds => model.columns.filter(({ kind }) => kinds.includes(kind)).map(({ name }) => new Option(name, name));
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
$("search").oninput = guarded(search);
$("column").onchange = showExamples;
$("clear").onclick = guarded(() => { $("search").focus(); return chooseUser(null); });
for (const id of ["exclude-seen", "diversity", "cap", "cap-column"]) $(id).onchange = guarded(refresh);
guarded(start)();
