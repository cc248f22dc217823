// The inbox: live cards, diffs while typing, and posts that leave the page in place if they fail.
import { forget, isKept, keep, restore, typedIn } from "./drafts.js";
import { all, load, main, read, Trouble, warn, watch } from "./page.js";

const MOST_CARDS = 100;
const PATIENCE_MS = 60_000;
const byId = (id) => document.getElementById(id);

// It shows what was really decided, and keeps its height so that no other card's button moves.
function showClosed(card, fresh) {
  card.style.height = `${card.getBoundingClientRect().height}px`;
  card.tabIndex = 0;
  const unsent = fresh.querySelector(".unsent");
  const typed = typedIn(card).map((control) => control.closest("[data-draft] > * > .field, .note"));
  unsent.append(...new Set(typed));
  unsent.hidden = typed.length === 0;
  card.classList.add("closed");
  card.replaceChildren(...fresh.childNodes);
  forget(card);
}

function copyIfChanged(old, now) {
  if (old && now && old.innerHTML !== now.innerHTML) old.replaceChildren(...now.childNodes);
}

function refresh(card, fresh) {
  if (fresh.matches(".closed")) return showClosed(card, fresh);
  // An escalation has made it this person's.
  if (card.matches(".theirs") && !fresh.matches(".theirs")) return card.replaceWith(fresh);
  for (const part of [".state", "h2", ".late", ".votes", ".audience", ".consequences"]) {
    copyIfChanged(card.querySelector(part), fresh.querySelector(part));
  }
  // A late result or a cancel takes these away.
  for (const part of [".force", "[value^='retry:']"]) {
    if (!fresh.querySelector(part)) card.querySelector(part)?.remove();
  }
}

// The inbox only gains cards at its end, and marks closed ones where they are.
async function update() {
  const form = byId("deciding");
  const page = await load(main.dataset.page);
  for (const card of all(".request:not(.closed)", form)) {
    const from = page.getElementById(card.id) ? page : await load(card.dataset.page);
    if (form.inert) break;
    refresh(card, from.getElementById(card.id));
  }
  // A post has overtaken what was read.
  if (form.inert) return false;
  const added = all(".request", page).filter(({ id }) => !byId(id));
  byId("requests").append(...added);
  added.forEach(restore);
  const excess = Math.max(0, all(".request").length - MOST_CARDS);
  for (const card of all(".closed:has(.unsent[hidden])").slice(0, excess)) card.remove();
  for (const id of ["total", "pager"]) copyIfChanged(byId(id), page.getElementById(id));
  for (const option of all("#plans option", page)) {
    if (!all("#plans option").some(({ value }) => value === option.value)) byId("plans").add(option);
  }
  return true;
}

async function post(form, button) {
  const body = new URLSearchParams(new FormData(form, button));
  const options = { method: "POST", body, headers: { accept: "text/html" } };
  form.inert = true;
  try {
    const signal = AbortSignal.timeout(PATIENCE_MS);
    const page = await read(await fetch(form.getAttribute("action"), { ...options, signal }));
    const refusal = page.getElementById("refusal")?.textContent;
    if (!page.getElementById("deciding")) throw refusal ? new Trouble(refusal) : new Error();
    show(page);
  } catch (error) {
    const lost = "The server did not answer, so this may not have been decided. Try again.";
    warn(`${error instanceof Trouble ? error.message : lost} What you typed is kept.`, error.link);
    form.inert = false;
    button?.focus();
  }
}

// The answer to a post has all that was typed and not decided, so it replaces those drafts.
function show(page) {
  const fresh = page.querySelector("main");
  const posted = new Set(all(".request").map(({ id }) => id));
  all(".request").forEach(forget);
  main.replaceChildren(...fresh.childNodes);
  Object.assign(main.dataset, fresh.dataset);
  document.title = page.title;
  history.replaceState(null, "", main.dataset.page);
  for (const card of all(".request")) (posted.has(card.id) ? keep : restore)(card);
  warn("");
  prepare();
}

function prepare() {
  byId("all")?.parentElement.removeAttribute("hidden");
  // Drafts do this, and know of rows too.
  byId("deciding").setAttribute("autocomplete", "off");
  for (const button of all(".either button")) button.hidden = true;
  const control = ":is(input:not([type=hidden]), select, textarea, button)";
  const wanted = ["[aria-invalid]", `[data-focus] ${control}`, `.nest:has(.error) ${control}`];
  wanted.push(".card:has(.error) .note textarea", ".notice[tabindex]");
  wanted.map((selector) => main.querySelector(selector)).find(Boolean)?.focus();
  for (const part of all("[data-focus]")) part.removeAttribute("data-focus");
  watch(update);
}

function showDiff(control) {
  const diff = control.closest(".field")?.querySelector(":scope > .diff");
  if (!diff || control.name.endsWith(".zone")) return;
  const text = control.value && (control.selectedOptions?.[0].text ?? control.value);
  diff.querySelector("ins").textContent = text || "(empty)";
  // A diff that goes away would move the buttons, so it keeps its place.
  diff.hidden = false;
  diff.classList.toggle("undone", control.value === control.dataset.original);
}

// A new time is in the person's own zone, as it is on that day, until they choose another.
function suggestZone(picker) {
  const zone = picker.nextElementSibling;
  if (picker.dataset.original || !picker.value || "chosen" in zone.dataset) return;
  const east = -new Date(picker.value).getTimezoneOffset();
  const digits = new Date(Math.abs(east) * 60_000).toISOString().slice(11, 16);
  const own = east === 0 ? "Z" : `${east < 0 ? "-" : "+"}${digits}`;
  if ([...zone.options].some(({ value }) => value === own)) zone.value = own;
}

document.addEventListener("input", ({ target }) => {
  if (target.id === "all") for (const box of all(".request .select")) box.checked = target.checked;
  if (target.type === "datetime-local") suggestZone(target);
  if (target.name.endsWith(".zone")) target.dataset.chosen = "";
  showDiff(target);
  if (target.closest(".request")) keep(target.closest(".request"));
  if (target.matches(".either select")) target.nextElementSibling.click();
});
document.addEventListener("submit", (event) => {
  if (event.target.id !== "deciding") return;
  event.preventDefault();
  post(event.target, event.submitter);
});

// Drafts end with the tab, so any way off the page but a link or a form asks first.
let isStaying = false;
let isSigningOut = false;
document.addEventListener("click", ({ target }) => {
  isStaying = Boolean(target.closest("a, form:not(#deciding) button"));
  isSigningOut = Boolean(target.closest("#sign-out"));
});
window.addEventListener("beforeunload", (event) => {
  if (isSigningOut) return;
  const unsent = all(".request:not(.closed)").filter((card) => typedIn(card).length > 0);
  if (unsent.some((card) => !(isStaying && isKept(card)))) event.preventDefault();
});

all(".request").forEach(restore);
prepare();
