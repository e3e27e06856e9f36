// A list over all users: the items that it shows most, and how much of the catalogue it reaches.
import { go } from "./address.js";
import { call, served } from "./api.js";
import { $, bar, count, element, fill, holding, percent } from "./dom.js";
import { itemRow } from "./items.js";

export const title = "What is shown";

const tile = (number, meaning) => holding("p", "tile", element("strong", "", number), meaning);

export async function show({ slot }) {
  $("overview-slot").replaceChildren($("overview-slot").options[0], ...served.slots.map(({ name }) => new Option(name, name)));
  $("overview-slot").value = slot ?? "";
  $("status").textContent = "Counting…";
  const answer = await call("view", "overview", slot === null ? {} : { slot });
  const { lists, all_lists: all, empty_lists: empty, places, catalogue, shown, items } = answer;
  const isOfItems = served.slots.some(({ name, query }) => name === slot && query !== "recommendations");
  const noun = isOfItems ? "item" : "user";
  const isSample = lists < all;
  const top = items.slice(0, 10);
  fill("figures", [
    tile((isSample ? "≥ " : "") + percent(shown / catalogue), `of the catalogue is shown: ${shown.toLocaleString("en")} of ${count(catalogue, "item")}`),
    tile(percent(top.reduce((sum, item) => sum + item.lists, 0) / (places || 1)), `of all places go to the top ${count(top.length, "item")}`),
    tile(percent(empty / lists), `of ${noun}s get an empty list`),
  ]);
  fill("commonest", items.map(item =>
    itemRow(item, "overview", [], bar(item.lists / items[0].lists), element("span", "quiet share", percent(item.lists / lists)))));
  const whose = isSample ? `This is a random sample: the lists of ${lists.toLocaleString("en")} of ${count(all, noun)}.` : `These are the lists of all ${count(all, noun)}.`;
  return { answer, note: `${whose} Events since the last update do not count.`, lists: new Map([["overview", { items, lists, isOfItems }]]) };
}

$("overview-slot").onchange = ({ target }) => go({ slot: target.value || null });
