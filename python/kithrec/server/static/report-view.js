// What people did with the lists that were served, as `kithrec report` shows it.
import { call } from "./api.js";
import { $, element, figure, fill, holding } from "./dom.js";

export const title = "What the lists earned";

const [WIDTH, HEIGHT, LEFT, RIGHT, MARGIN] = [480, 220, 56, 12, 22];

function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

// The difference by day, in its band. The last day's interval is a bar, which is all that a single day shows.
function chart({ title, days, estimate, low, high }) {
  const [bottom, top] = [Math.min(0, ...low), Math.max(0, ...high)];
  const [first, last] = [days[0], days.at(-1)];
  const x = day => WIDTH - RIGHT - (WIDTH - LEFT - RIGHT) * (Date.parse(last) - Date.parse(day)) / (Date.parse(last) - Date.parse(first) || 1);
  const y = value => MARGIN + (HEIGHT - 2 * MARGIN) * (top - value) / (top - bottom);
  const points = values => values.map((value, place) => `${x(days[place])},${y(value)}`);
  const levels = [0, ...[bottom, top].filter(level => Math.abs(y(level) - y(0)) > 14)];
  const drawing = shape("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": title },
    shape("polygon", { points: [...points(low), ...points(high).reverse()].join(" ") }),
    shape("line", { x1: LEFT, x2: WIDTH - RIGHT, y1: y(0), y2: y(0) }),
    shape("polyline", { points: points(estimate).join(" ") }),
    shape("polyline", { points: `${points(low).at(-1)} ${points(high).at(-1)}` }),
    shape("circle", { cx: x(last), cy: y(estimate.at(-1)), r: 4 }),
    ...levels.map(level => shape("text", { x: LEFT - 6, y: y(level) + 4, "text-anchor": "end" }, figure(level))),
    ...[...new Set([last, first])].map((day, place) => shape("text", { x: x(day), y: HEIGHT - 4, "text-anchor": place ? "start" : "end" }, day)));
  return holding("figure", "", drawing, element("figcaption", "quiet", title));
}

function table({ header, rows, measure }) {
  const head = holding("tr", "", ...header.map(name => element("th", "", name)));
  const body = rows.map(([name, ...cells], place) => holding("tr", name === measure ? "decides" : "",
    element("th", "", name === rows[place - 1]?.[0] ? "" : name), ...cells.map(cell => element("td", "", cell))));
  return holding("div", "scroll", holding("table", "", head, ...body));
}

export async function show() {
  $("status").textContent = "Counting…";
  const { made, slots, method, verdicts } = await call("view", "report", {});
  fill("report", [
    ...slots.map(slot => holding("div", "slot",
      element("h3", "slot-name", slot.title), element("p", "quiet", slot.notes.join(" ")), table(slot), ...slot.courses.map(chart))),
    ...slots.length ? [element("p", "quiet", method)] : [],
    ...verdicts.map(sentence => element("p", "verdict", sentence)),
  ]);
  return { note: `As of ${made}. What you browse here does not count.` };
}
