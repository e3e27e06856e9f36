// Beside the lists: the search, and the visitor with their cart, session and history.
import { go, without } from "./address.js";
import { call, cancel, guarded, named, served } from "./api.js";
import { $, button, count, element, fill, row } from "./dom.js";
import { actions, itemRow } from "./items.js";

export async function search() {
  const search = $("search").value;
  const [{ users }, { items }] = await Promise.all([
    call("users", "users", { search, n: 4 }),
    call("items", "items", { search, n: 12 }),
  ]);
  const orNone = rows => rows.length ? rows : [row([["quiet", "None found"]])];
  fill("users", orNone(users.map(user => row([["", user]], () => go({ user, session: [], cart: [] })))));
  fill("items", orNone(items.map(item => itemRow(item, null, [], actions(item)))));
}

let shown;

export async function showVisitor(state) {
  shown = state;
  $("who").textContent = state.user === null ? "A guest" : `User ${state.user}`;
  $("whom").textContent = `${$("who").textContent}, with ${count(state.cart.length, "item")} in the cart`;
  $("clear").hidden = state.user === null && !state.session.length && !state.cart.length;
  await Promise.all([showOwn(state, "cart"), showOwn(state, "session"), showHistory(state.user)]);
}

async function showOwn(state, part) {
  const items = await Promise.all(state[part].map(item => named(item)));
  if (shown !== state) return;
  const remove = (item, place) => button("Remove", `Remove ${item.name} from the ${part}`, () => without(part, place));
  fill(part, items.map((item, place) => itemRow(item, null, [], remove(item, place))).reverse());
  $(`${part}-note`).hidden = items.length > 0;
}

async function showHistory(user) {
  $("past").hidden = user === null;
  if (user === null || !served.model.has_histories) {
    cancel("history");
    $("past-note").textContent = "This model was saved without histories.";
    return fill("history", []);
  }
  const history = await call("history", "history", { user, n: 100 });
  const pending = history.pending_events ? `, with ${count(history.pending_events, "event")} since the last update` : "";
  $("past-note").textContent = count(history.total, "item") + pending;
  // A browsed item's value is only its kind's.
  const amount = ({ value, kind }) => value < 0 ? "disliked" : (kind ? value <= 1 : value === 1) ? "" : `× ${+value.toPrecision(4)}`;
  const deed = item => element("span", "quiet", [item.kind, amount(item)].filter(Boolean).join(" "));
  fill("history", history.items.map(item => itemRow(item, null, [], deed(item))));
}

const chooseFirst = guarded(async () => {
  await search();
  document.querySelector("#users button, #items .actions button")?.click();
});
$("search").oninput = guarded(search);
$("search").onkeydown = event => { if (event.key === "Enter" && !event.isComposing) chooseFirst(); };
$("change").onclick = () => $("search").focus();
$("clear").onclick = () => { $("search").focus(); go({ user: null, session: [], cart: [] }); };
