// The slots of the site, made together as one page.
import { current, go, visit } from "./address.js";
import { call, named, served } from "./api.js";
import { element, fill, holding } from "./dom.js";
import { hasHistory, rankedRows, shownColumns } from "./items.js";

export const title = "Slots, as one page";

const MOST_SLOTS = 20;

function heading(name, isOn) {
  const onchange = () => go({ off: isOn ? [...current().off, name] : current().off.filter(other => other !== name) });
  const box = Object.assign(element("input", ""), { type: "checkbox", checked: isOn, onchange });
  return holding("h3", "slot-name", holding("label", "", box, name));
}

function optionsOf({ query, options }) {
  const given = Object.entries({ ...(query !== "recommendations" && { query }), ...options });
  return given.map(([name, value]) => `${name} = ${JSON.stringify(value)}`).join("   ").replace(/^(.{300}).+/s, "$1…");
}

export async function show(state) {
  if (!served.slots.length) return { note: "This server has no slots. Name them in a file, and start it with --slots FILE." };
  const item = state.session.at(-1);
  const lacksItem = ({ query }) => query !== "recommendations" && item === undefined;
  const asked = served.slots.filter(slot => !state.off.includes(slot.name) && !lacksItem(slot)).slice(0, MOST_SLOTS);
  const body = { ...visit(state), slots: asked.map(({ name }) => name), item, show: shownColumns(), reasons: hasHistory(state) };
  const about = item === undefined ? null : await named(item, "view");
  const answer = asked.length ? await call("view", "page", {}, body) : null;
  const lists = new Map(asked.map(({ name, query }) => [name, { ...answer.slots[name], query, about }]));
  fill("slots", served.slots.map(slot => {
    const list = lists.get(slot.name);
    const isOn = !state.off.includes(slot.name);
    const whyNone = list ? list.error ?? "No item meets its rules." : lacksItem(slot) ? "View an item, to fill it." : `A page has up to ${MOST_SLOTS} slots.`;
    const content = list?.items.length ? holding("ol", "ranked cards", ...rankedRows(list.items, slot.name)) : element("p", "quiet", whyNone);
    return holding("div", "slot", heading(slot.name, isOn), element("code", "quiet", optionsOf(slot)), isOn && content);
  }));
  const note = `No item is shown twice, so untick the slots that are on other pages.${about ? ` This page is about ${about.name}.` : ""}`;
  return { answer, note, lists };
}
