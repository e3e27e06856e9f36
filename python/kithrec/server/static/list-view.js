// The visitor's own list, under rules to try out.
import { current, go, visit, without } from "./address.js";
import { call, guarded, served } from "./api.js";
import { $, button, fill, holding } from "./dom.js";
import { hasHistory, rankedRows, shownColumns } from "./items.js";

export const title = "Recommended";

function conditionOf(text) {
  try {
    const [column, operator, value] = JSON.parse(text);
    return [column, operator, value];
  } catch {
    throw new Error("A filter in this link is damaged.");
  }
}

function showRules(state, conditions) {
  const options = kinds => kinds.flatMap(wanted => served.model.columns.filter(({ kind }) => kind === wanted)).map(({ name }) => new Option(name, name));
  const chosen = $("column").value;
  $("column").replaceChildren(...options(["category", "tags", "number", "date", "text"]));
  $("column").selectedIndex = Math.max([...$("column").options].findIndex(({ value }) => value === chosen), 0);
  $("cap-column").replaceChildren($("cap-column").options[0], ...options(["category", "tags"]));
  $("catalogue-rules").hidden = !$("column").length;
  showExamples();
  Object.assign($("exclude-seen"), { disabled: !hasHistory(state), checked: state.seen === null });
  $("diversity").value = state.diversity ?? 0;
  $("cap").value = state.cap ?? 2;
  $("cap-column").value = state.per ?? "";
  fill("conditions", conditions.map(condition => condition.join(" ")).map((words, place) =>
    holding("li", "", button(`${words} ×`, `Remove the filter ${words}`, () => without("where", place)))));
}

function showExamples() {
  const column = served.model.columns.find(({ name }) => name === $("column").value);
  $("examples").replaceChildren(...(column?.examples ?? []).map(value => new Option(value, value)));
}

export async function show(state) {
  const where = state.where.map(conditionOf);
  showRules(state, where);
  const answer = await call("view", "recommendations", {}, {
    ...visit(state),
    ...(state.per && { max_per: [state.per, Number(state.cap ?? 2)] }),
    where,
    show: shownColumns([state.per, ...where.map(([column]) => column)].filter(Boolean)),
    diversity: Number(state.diversity),
    exclude_seen: hasHistory(state) && state.seen === null,
    reasons: hasHistory(state),
  });
  fill("list", rankedRows(answer.items, "list"));
  const note = answer.items.length ? "Click an item to see why it is there." : "No item meets these rules.";
  return { answer, note, lists: new Map([["list", { query: "recommendations", items: answer.items }]]) };
}

// The server tries a filter first, so that a bad one never enters the URL.
$("rules").onsubmit = guarded(async event => {
  event.preventDefault();
  if (!$("value").value.trim()) return;
  const condition = [$("column").value, $("operator").value, $("value").value];
  await call("filter", "recommendations", {}, { where: [condition], n: 1 });
  $("value").value = "";
  go({ where: [...current().where, JSON.stringify(condition)] });
});
$("column").onchange = showExamples;
$("exclude-seen").onchange = ({ target }) => go({ seen: target.checked ? null : "too" });
$("diversity").onchange = ({ target }) => go({ diversity: Number(target.value) || null });
$("cap").onchange = ({ target }) => go({ cap: Math.max(Math.round(target.value), 1) });
$("cap-column").onchange = ({ target }) => go({ per: target.value || null });
