// The page's building blocks. Whatever comes from the server or the URL is set as textContent.
export const $ = id => document.getElementById(id);

export const element = (tag, className, textContent = "") => Object.assign(document.createElement(tag), { className, textContent });
export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
export const figure = number => Math.abs(number) >= 0.1 ? number.toFixed(2) : String(+number.toPrecision(2));
export const percent = share => `${share === 0 || share === 1 ? 100 * share : share < 0.001 ? (100 * share).toPrecision(1) : Math.min(100 * share, 99.9).toFixed(1)}%`;

export function holding(tag, className, ...children) {
  const made = element(tag, className);
  made.append(...children.filter(Boolean));
  return made;
}

export function button(text, label, onclick) {
  const made = Object.assign(element("button", "", text), { type: "button", onclick });
  made.setAttribute("aria-label", label);
  return made;
}

// `lines` are pairs of a class and a text.
export function row(lines, onclick, ...others) {
  const texts = lines.filter(([, text]) => text).map(([name, text]) => element("span", name, text));
  const main = Object.assign(holding(onclick ? "button" : "div", "main", ...texts), onclick && { type: "button", onclick });
  return holding("li", "", main, ...others);
}

// `length` is from 0 to 1.
export function bar(length, isAgainst = false) {
  const made = element("span", isAgainst ? "bar against" : "bar");
  made.style.width = `${100 * length}%`;
  return holding("span", "track", made);
}

// The keyboard keeps its place in a list that is made anew.
export function fill(id, children) {
  const controls = () => [...$(id).querySelectorAll("button, input")];
  const place = controls().indexOf(document.activeElement);
  $(id).replaceChildren(...children);
  if (place >= 0) (controls()[Math.min(place, controls().length - 1)] ?? $("view-title")).focus();
}
