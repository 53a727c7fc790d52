// The page holds the edits, and sends all of them with each request; the server keeps none.
import { offerAudit } from "./audit.js";
import { $, element, get, onSubmit, options, post } from "./shared.js";

const KINDS = { taste: "interactions", history: "interactions", attribute: "item_attributes", modality: "modalities", swap: "item_attributes" };
const state = { user: null, edits: [], first: new Map(), item: null, why: null };
const titles = new Map();
const still = matchMedia("(prefers-reduced-motion: reduce)");
let queue = Promise.resolve();
let waiting = 0;

// Actions run one after another, so that a late answer cannot overwrite a newer one.
function act(action) {
  document.querySelector("main").ariaBusy = ++waiting > 0;
  queue = queue
    .then(action)
    .then(() => "", (error) => error.message)
    .then((problem) => {
      $("problem").textContent = problem;
      $("problem").hidden = !problem;
      if (!--waiting) syncSwitches();
      document.querySelector("main").ariaBusy = waiting > 0;
    });
}

function remember(items) {
  for (const { item, title } of items) titles.set(item, title);
  return items;
}

// An edge is named by these, whatever an edit does to it.
const edge = (edit) => JSON.stringify([edit.user, edit.item, edit.head, edit.relation, edit.value, edit.modality]);
const cuts = (removal) => (edit) => edit.op !== "add" && edge(edit) === edge(removal);

function switchFor(removal, ...label) {
  const input = element("input", { type: "checkbox", checked: true, removal });
  input.onchange = () => {
    const on = input.checked;
    act(() => setEdits([...state.edits.filter((edit) => !cuts(removal)(edit)), ...(on ? [] : [removal])]));
  };
  return element("label", { className: "switch" }, input, element("span", {}, ...label));
}

function syncSwitches() {
  for (const input of document.querySelectorAll(".switch input")) {
    input.checked = !state.edits.some(cuts(input.removal));
  }
}

function editText(edit) {
  const title = titles.get(edit.item) ?? edit.item;
  const verb = edit.op === "add" ? "with" : "without";
  if (edit.user) return `History ${verb} ${title}`;
  const what = edit.modality ?? `${edit.relation} ${edit.value}`;
  return `${edit.head ?? title} ${edit.new_value ? `with ${edit.new_value} for` : verb} ${what}`;
}

function move(item, rank) {
  const before = state.first.get(item);
  if (before === rank) return "";
  const up = before === undefined || before > rank;
  const text = before === undefined ? "new" : `${up ? "▲" : "▼"} ${Math.abs(before - rank)}`;
  return element("span", { className: `move ${up ? "up" : "down"}` }, text);
}

function showList(items) {
  const tops = new Map([...$("list").children].map((row) => [row.dataset.item, row.offsetTop]));
  $("list").replaceChildren(...remember(items).map(({ item, title, rank }) => {
    const parts = [element("span", { className: "rank" }, rank), element("span", {}, title), move(item, rank)];
    const row = element("li", {}, element("button", { onclick: () => choose(item) }, ...parts));
    row.dataset.item = item;
    return row;
  }));
  markChosen();
  for (const row of still.matches || !tops.size ? [] : $("list").children) {
    const top = tops.get(row.dataset.item);
    const from = top === undefined ? { opacity: 0 } : { translate: `0 ${top - row.offsetTop}px` };
    row.animate([from, { opacity: 1, translate: "0 0" }], { duration: 300, easing: "ease-out" });
  }
}

function markChosen() {
  for (const row of $("list").children) row.firstChild.ariaCurrent = row.dataset.item === state.item;
}

function showPlace(rank, k) {
  $("place").textContent = rank ? `Now at ${rank}, ${rank > k ? "out of" : "in"} the list` : "Now in the history";
  $("place").className = rank && rank <= k ? "up" : "down";
}

async function setEdits(edits) {
  const track = state.item === null ? [] : [state.item];
  const ranking = await post("what-if", { user: state.user, edits, track });
  state.edits = edits;
  showList(ranking.items);
  if (track.length) showPlace(ranking.ranks[state.item], ranking.k);
  const hadFocus = $("changes").contains(document.activeElement);
  $("changes").hidden = !edits.length;
  $("edits").replaceChildren(...edits.map((edit) => {
    const onclick = () => act(() => setEdits(state.edits.filter((other) => other !== edit)));
    const undo = element("button", { className: "small", ariaLabel: `Undo: ${editText(edit)}`, onclick }, "Undo");
    return element("li", {}, element("span", {}, editText(edit)), undo);
  }));
  if (hadFocus) $("list").querySelector("button")?.focus();
  $("apply").ariaDisabled = !unapplied().length;
}

function unapplied() {
  const done = (wanted) => state.edits.some((edit) => edit.op === wanted.op && edge(edit) === edge(wanted));
  return (state.why?.edits ?? []).filter((edit) => !done(edit));
}

async function explain(item) {
  const question = { user: state.user, item, kind: $("kind").value, edits: state.edits };
  const [{ explanation, proof, svg }, facts] = await Promise.all([post("drawing", question), get("item", { item })]);
  const unknown = explanation.edits.filter((edit) => edit.user && !titles.has(edit.item));
  remember([facts, ...await Promise.all(unknown.map((edit) => get("item", { item: edit.item })))]);
  Object.assign(state, { item, why: explanation });
  $("why-title").textContent = `Why ${explanation.question === "why" ? "" : "not "}${facts.title}?`;
  $("summary").textContent = explanation.summary;
  $("sentence").textContent = explanation.text;
  $("proof").textContent = proof + (state.edits.length ? " It starts from your changes so far." : "");
  $("drawing").innerHTML = svg ?? ""; // the server has escaped its text
  $("apply").ariaDisabled = !unapplied().length;
  $("attributes").replaceChildren(
    ...facts.modalities.map((modality) => switchFor({ op: "remove", item, modality }, `${modality} features`)),
    ...facts.attributes.map(({ relation, value }) =>
      switchFor({ op: "remove", item, relation, value }, element("span", { className: "soft" }, relation), ` ${value}`)),
  );
  if (!$("attributes").children.length) $("attributes").append("It has none.");
  showPlace(explanation.rank, explanation.k);
  showWhy(true);
}

function showWhy(shown) {
  $("why").hidden = !shown;
  $("hint").hidden = shown;
  if (!shown) $("why-title").textContent = "Why?";
  markChosen();
}

function choose(item) {
  act(async () => {
    await explain(item);
    $("why-title").focus();
  });
}

async function showUser(user) {
  const [{ history, interactions }, { items }] = await Promise.all([get("user", { user }), get("recommend", { user })]);
  Object.assign(state, { user, edits: [], item: null, why: null, first: new Map(items.map((row) => [row.item, row.rank])) });
  $("user").value = user;
  $("filter").value = "";
  $("history-count").textContent = history.length < interactions ? `${history.length} of ${interactions}` : interactions;
  $("history").replaceChildren(...remember(history).map(({ item, title }) => switchFor({ op: "remove", user, item }, title)));
  for (const id of ["list", "found"]) $(id).replaceChildren();
  $("changes").hidden = true;
  showList(items);
  showWhy(false);
  document.querySelector("main").hidden = false;
}

async function suggestUsers(q) {
  const users = (await get("users", { q })).map(({ user }) => user);
  options($("users"), users);
  return users;
}

async function findItems() {
  const items = remember(await get("items", { q: $("item").value, limit: 6 }));
  const row = ({ item, title }) => element("li", {}, element("button", { onclick: () => choose(item) }, title));
  $("found").replaceChildren(...(items.length ? items.map(row) : [element("li", { className: "soft" }, "No item matches.")]));
}

async function download() {
  const text = await post("what-if", { user: state.user, edits: state.edits, format: "csv" });
  // The mark tells a spreadsheet that this is UTF-8.
  const href = URL.createObjectURL(new Blob(["\ufeff", text], { type: "text/csv" }));
  element("a", { href, download: "recommendations.csv" }).click();
  URL.revokeObjectURL(href);
}

async function start() {
  const model = await get("model");
  $("about").textContent = `${model.model}: ${model.users.toLocaleString()} users, ${model.items.toLocaleString()} items`;
  options($("kind"), ["auto", ...Object.keys(KINDS).filter((kind) => model.responds_to.includes(KINDS[kind]))]);
  offerAudit(model);
  await showUser((await suggestUsers(""))[0]);
}

onSubmit("pick-user", () => {
  const user = $("user").value;
  act(() => showUser(user));
});
onSubmit("pick-item", () => act(findItems));
onSubmit("sign-in", () => {
  sessionStorage.setItem("token", $("token").value.trim());
  act(start);
});
$("user").oninput = () => suggestUsers($("user").value).catch(() => {}); // Show reports what is wrong
$("filter").oninput = () => {
  const wanted = $("filter").value.toLowerCase();
  for (const row of $("history").children) row.hidden = !row.textContent.toLowerCase().includes(wanted);
};
$("kind").onchange = () => act(() => explain(state.item));
$("apply").onclick = () => act(() => setEdits([...state.edits, ...unapplied()]));
$("reset").onclick = () => act(() => setEdits([]));
$("download").onclick = () => act(download);
act(start);
