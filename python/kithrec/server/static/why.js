// The dialog that tells why an item is where it is.
import { current, go, visit } from "./address.js";
import { call, cancel, named } from "./api.js";
import { $, bar, count, element, figure, row } from "./dom.js";
import { addToCart, hasHistory, reasonOf, view } from "./items.js";

// Blend has a share for each signal of each item, which are shown as one.
function shareRows({ shares, method }) {
  const causes = new Map();
  for (const { kind, id, name, share, signal } of shares.sort((a, b) => b.share - a.share)) {
    const key = id === null ? kind : `${kind} ${id}`;
    const title = kind === "friend" && id !== null ? `Their friend ${id}` : name ?? (kind === "signal" ? "Other signals" : kind);
    if (!causes.has(key)) causes.set(key, { title, share: 0, signals: [] });
    causes.get(key).share += share;
    if (signal && signal !== kind && share > 0) causes.get(key).signals.push(signal);
  }
  const parts = [...causes.values()].sort((a, b) => Math.abs(b.share) - Math.abs(a.share));
  const rest = parts.splice(9);
  parts.sort((a, b) => b.share - a.share);
  if (method === "exact" && rest.length) parts.push({ title: `${rest.length} more`, share: rest.reduce((sum, { share }) => sum + share, 0), signals: [] });
  const largest = Math.max(...parts.map(({ share }) => Math.abs(share))) || 1;
  return parts.map(({ title, share, signals }) => row(
    [["", title], ["quiet", signals.slice(0, 3).join(", ")]], null,
    bar(Math.abs(share) / largest, share < 0),
    element("span", "quiet share", largest < 0.1 ? figure(share) : share.toFixed(2)),
  ));
}

// Returns what its place in `list` says of it, and for whom its score is to be explained, if for anyone.
async function placeOf(state, list, entry) {
  if (!entry) return [state.user === null ? "For this guest:" : `For the user ${state.user}:`, visit(state)];
  if (list.lists) {
    const often = `It is in ${entry.lists.toLocaleString("en")} of ${count(list.lists, "list")}, such as that of`;
    return list.isOfItems ? [`${often} ${(await named(entry.example)).name}.`] : [`${often} the user ${entry.example}.`, { user: entry.example }];
  }
  const rank = `It is number ${list.items.indexOf(entry) + 1}.`;
  if (entry.reason === "pinned") return [`${rank} A pin holds it there, whatever its score.`, visit(state)];
  if (entry.score === null) return [`${rank} The model does not know it.`];
  if (list.query === "similar") return [`${rank} The model finds it like ${list.about.name}, with a similarity of ${figure(entry.score)}.`];
  if (list.query === "bought_with") return [`${rank} It goes with ${list.about.name} in orders, or in histories if the log names no baskets. Its score is ${figure(entry.score)}.`];
  return [entry.reason ? `${rank} ${reasonOf(entry)}.` : rank, visit(state)];
}

export async function showWhy(state, lists) {
  cancel("detail");
  if (state.why === null) return $("detail").close();
  const list = lists?.get(state.in);
  const entry = list?.items.find(({ item }) => item === state.why);
  const [{ item, name }, [place, whom]] = await Promise.all([named(state.why), placeOf(state, list, entry)]);
  let note = "";
  let rows = [];
  if (whom && !hasHistory(whom)) note = "This model was saved without histories, and cannot tell more.";
  else if (whom) {
    const answer = await call("detail", "explanation", {}, { ...whom, item });
    const lift = (entry?.score ?? answer.score) - answer.score;
    const isBoosted = Math.abs(lift) > 1e-3 * Math.max(Math.abs(answer.score), 1);
    note = `The model's score is ${figure(answer.score)}${isBoosted ? `, and boosts add ${figure(lift)}` : ""}. `;
    note += answer.method === "exact" ? "The shares sum to the model's score." : "Each share is how far it would fall without that.";
    rows = shareRows(answer);
  }
  if (current().why !== state.why) return;
  $("detail-title").textContent = `Why ${name}`;
  $("detail-place").textContent = place;
  $("detail-note").textContent = note;
  $("detail-rows").replaceChildren(...rows);
  if (!$("detail").open) $("detail").showModal();
}

// Its closing is only asked for here. The new URL then does it.
const close = event => { event.preventDefault(); go({}); };
$("detail").oncancel = $("detail-close").onclick = close;
$("detail-product").onclick = () => view(current().why, { view: "product" });
$("detail-cart").onclick = () => addToCart(current().why);
