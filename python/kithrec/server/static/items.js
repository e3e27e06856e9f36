// An item in a list, as every view shows it.
import { current, go } from "./address.js";
import { remember, served } from "./api.js";
import { button, element, figure, holding, row } from "./dom.js";

export const view = (item, changes) => go({ session: [...current().session, item], ...changes });
export const addToCart = item => go({ cart: [...new Set([...current().cart, item])] });

// Without the model's histories, only a guest's list has reasons.
export const hasHistory = ({ user }) => user === null || served.model.has_histories;

export function actions({ item, name }) {
  return holding("span", "actions", button("View", `View ${name}`, () => view(item)), button("Cart", `Put ${name} in the cart`, () => addToCart(item)));
}

// A click asks why it is in the list whose key is `list`.
export function itemRow(item, list, lines, ...others) {
  remember(item);
  return row([["name", item.name], ...lines], () => go({ why: item.item, in: list }), ...others);
}

export function reasonOf({ item, reason, reason_id: id, reason_name: name }) {
  if (id === item && name !== null && served.model.kinds.includes(reason)) return `Their own: ${reason}`;
  const cause = name ?? id;
  const words = {
    "similar to": `Similar to ${cause}`, follows: `Often follows ${cause}`, "bought with": `Often bought with ${cause}`,
    friend: `Their friend ${cause} has this taste`, profile: "Liked by people like them",
  };
  return Object.hasOwn(words, reason) ? words[reason] : reason && reason[0].toUpperCase() + reason.slice(1);
}

export function shownColumns(ruled = []) {
  const plain = served.model.columns.filter(({ kind }) => kind === "category" || kind === "number").slice(0, 4);
  return [...new Set([...ruled, ...plain.map(({ name }) => name)])];
}

function featuresOf({ features }) {
  const speaksForItself = value => typeof value === "string" && /\p{L}/u.test(value) && !/^(true|false|yes|no)$/i.test(value);
  const cells = Object.entries(features ?? {}).filter(([, value]) => value !== null);
  return cells.map(([name, value]) => speaksForItself(value) ? value : `${name} ${value}`).join(" · ");
}

export const rankedRows = (items, list) => items.map(item => itemRow(
  item, list, [["reason", reasonOf(item)], ["quiet", featuresOf(item)]],
  item.score !== null && element("span", "quiet", figure(item.score)),
  actions(item),
));
