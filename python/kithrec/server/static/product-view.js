// The product that the visitor viewed last: what goes with it, and what could take its place.
import { Superseded, call, named } from "./api.js";
import { $, fill } from "./dom.js";
import { rankedRows, shownColumns } from "./items.js";

export const title = "A product's page";

export async function show(state) {
  const item = state.session.at(-1);
  $("product-lists").hidden = item === undefined;
  if (item === undefined) return { note: "View an item, to see its page." };
  const about = await named(item, "view");
  const body = { item, n: 6, show: shownColumns() };
  // A model may have the one list and not the other.
  const together = await call("view", "bought-with", {}, body).catch(error => {
    if (error instanceof Superseded) throw error;
    return { items: [], warnings: [error.message] };
  });
  const answers = { bought_with: together, similar: await call("view", "similar", {}, body) };
  for (const [query, { items }] of Object.entries(answers)) fill(query, rankedRows(items, query));
  return {
    title: about.name,
    answer: { ...answers.similar, warnings: Object.values(answers).flatMap(({ warnings }) => warnings ?? []) },
    lists: new Map(Object.entries(answers).map(([query, { items }]) => [query, { query, items, about }])),
  };
}
