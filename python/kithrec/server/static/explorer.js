// Shows what the URL says. A view has a `title`, and a `show` that returns any `answer`, `note`, `title` and `lists`.
import { address, current } from "./address.js";
import { Superseded, call, cancel, guarded, served } from "./api.js";
import { $, count } from "./dom.js";
import * as list from "./list-view.js";
import * as overview from "./overview-view.js";
import * as product from "./product-view.js";
import * as report from "./report-view.js";
import * as slots from "./slots-view.js";
import { search, showVisitor } from "./visitor.js";
import { showWhy } from "./why.js";

const VIEWS = { list, product, slots, overview, report };

// What is behind the dialog. It is not made again when only the dialog opens or closes.
let shown = {};

async function showView(state) {
  const name = Object.hasOwn(VIEWS, state.view) ? state.view : "list";
  for (const link of $("views").children) {
    link.href = address({ view: link.dataset.view === "list" ? null : link.dataset.view });
    link.ariaCurrent = link.dataset.view === name ? "page" : null;
    $(`${link.dataset.view}-view`).hidden = link.dataset.view !== name;
  }
  $("explorer").className = name;
  cancel("view");
  const [model, slots] = await Promise.all([call("model", "model", {}), call("slots", "slots", {})]);
  Object.assign(served, { model }, slots);
  $("about").textContent = `${model.model} · ${count(model.users, "user")} · ${count(model.items, "item")} · fit ${model.fit_id}`;
  Object.assign($("refused"), { hidden: !served.error, textContent: `The slots file was refused, and the last good one is served. ${served.error}` });
  $("sign-in").hidden = true;
  $("explorer").hidden = $("views").hidden = false;
  const entitle = title => document.title = `${$("view-title").textContent = title} · kithrec`;
  entitle(VIEWS[name].title);
  try {
    const [found] = await Promise.all([VIEWS[name].show(state), showVisitor(state)]);
    if (found.title) entitle(found.title);
    $("status").textContent = [found.note, ...found.answer?.warnings ?? []].filter(Boolean).join(" ");
    return found.lists;
  } catch (error) {
    // The last URL's lists must not pass for this one's.
    if (!(error instanceof Superseded)) for (const part of document.querySelectorAll("#status, .result")) part.replaceChildren();
    throw error;
  }
}

async function show() {
  const state = current();
  const key = address({});
  if (key !== shown.key) shown = { key, lists: showView(state) };
  if (state.why === null) $("detail").close();
  await showWhy(state, await shown.lists);
}

async function start() {
  shown = {};
  try {
    await show();
  } finally {
    if (!$("explorer").hidden) {
      if (!$("detail").open) $("search").focus({ preventScroll: true });
      await search();
    }
  }
}

$("sign-in").onsubmit = guarded(event => {
  event.preventDefault();
  sessionStorage.setItem("token", $("token").value.trim());
  return start();
});
$("skip").onclick = () => $("view-title").focus();
window.onhashchange = guarded(show);
guarded(start)();
