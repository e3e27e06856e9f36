// All that the page shows is in its URL, after the #, which a browser sends to no server and so to no log.
const LISTS = ["session", "cart", "where", "off"];
const TEXTS = ["view", "user", "seen", "diversity", "cap", "per", "slot", "why", "in"];

// A text that is absent is null. Each of `where` is a condition in JSON, and `off` names slots that are left out.
export function current() {
  const found = new URLSearchParams(location.hash.slice(1));
  return Object.fromEntries([...TEXTS.map(name => [name, found.get(name)]), ...LISTS.map(name => [name, found.getAll(name)])]);
}

// A change closes the dialog, unless it opens one.
export function address(changes) {
  const pairs = Object.entries({ ...current(), why: null, in: null, ...changes });
  return `#${new URLSearchParams(pairs.flatMap(([name, value]) => [value ?? []].flat().map(one => [name, one])))}`;
}

export const go = changes => { location.hash = address(changes); };
export const without = (name, place) => go({ [name]: current()[name].filter((_, at) => at !== place) });

// Who is asking, as a request's body has it.
export const visit = ({ user, session, cart }) => ({ user, session, cart });
