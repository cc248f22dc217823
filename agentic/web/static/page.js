// Every page works without this. It adds local times, diffs while typing, and live updates.
"use strict";

const main = document.querySelector("main");
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const clock = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });

function localise(root) {
  for (const time of all("time", root)) time.textContent = clock.format(new Date(time.dateTime));
  return root;
}

async function load(address) {
  const response = await fetch(address, { headers: { accept: "text/html" } });
  if (!response.ok) throw new Error(`${address} gave ${response.status}`);
  return localise(new DOMParser().parseFromString(await response.text(), "text/html"));
}

const typedIn = (root) =>
  all("[data-original]", root).filter((control) => control.value !== control.dataset.original);

// It shows what was really decided, and keeps its height so that no other card's button moves.
function showClosed(card, fresh) {
  card.style.height = `${card.getBoundingClientRect().height}px`;
  const unsent = fresh.querySelector(".unsent");
  unsent.append(...typedIn(card).map((control) => control.closest(".field, .note")));
  unsent.hidden = typedIn(unsent).length === 0;
  card.classList.add("closed");
  card.replaceChildren(...fresh.childNodes);
}

// The inbox only gains cards at its end, and marks closed ones where they are.
async function updateInbox() {
  const page = main.dataset.page && (await load(main.dataset.page));
  for (const card of all(".request:not(.closed)")) {
    const fresh =
      page?.getElementById(card.id) ?? (await load(card.dataset.page)).getElementById(card.id);
    if (fresh.classList.contains("closed")) {
      showClosed(card, fresh);
      continue;
    }
    for (const part of [".state", "h2", ".late"]) {
      const [old, now] = [card.querySelector(part), fresh.querySelector(part)];
      if (old.textContent !== now.textContent) old.replaceChildren(...now.childNodes);
    }
    // A late result or a cancel takes these away.
    for (const part of [".force", "[value^='retry:']", ".about-retry"]) {
      if (!fresh.querySelector(part)) card.querySelector(part)?.remove();
    }
  }
  const added = page ? all(".request", page).filter(({ id }) => !document.getElementById(id)) : [];
  const room = Math.max(0, 100 - all(".request").length);
  document.getElementById("requests").append(...added.slice(0, room));
}

// Live regions hold no form, so replacing one loses nothing typed.
async function updateRegions() {
  const page = await load(location.href);
  while (main.matches(":active")) await pause(100);
  for (const region of all("[data-live]")) {
    const fresh = page.getElementById(region.id);
    all("details", region).forEach((shown, index) => {
      all("details", fresh)[index]?.toggleAttribute("open", shown.open);
    });
    if (fresh.innerHTML === region.innerHTML) continue;
    const focused = all("a, summary, pre", region).indexOf(document.activeElement);
    region.replaceChildren(...fresh.childNodes);
    all("a, summary, pre", region)[focused]?.focus({ preventScroll: true });
  }
  for (const part of all("[data-while-open]")) {
    part.hidden = !page.getElementById(part.id) && !part.matches(":focus-within");
  }
}

let stream;
let isUpdating = false;
let shown = main.dataset.version;
let latest = shown;
const setOffline = (is) => (document.getElementById("offline").textContent = is ? "offline" : "");

async function catchUp() {
  if (isUpdating) return;
  isUpdating = true;
  while (shown !== latest) {
    const version = latest;
    try {
      await (document.getElementById("requests") ? updateInbox() : updateRegions());
      shown = version;
      setOffline(false);
    } catch {
      setOffline(true);
      await pause(3000);
    }
    await pause(200);
  }
  isUpdating = false;
}

// A browser has six connections to a server, so a hidden tab gives its stream up.
function listen() {
  stream?.close();
  if (document.hidden || !main.dataset.stream) return;
  const source = (stream = new EventSource(main.dataset.stream));
  source.addEventListener("change", (event) => {
    latest = JSON.parse(event.data).version;
    setOffline(false);
    catchUp();
  });
  source.onerror = () => setTimeout(() => setOffline(stream.readyState !== source.OPEN), 2000);
}

document.addEventListener("input", ({ target }) => {
  if (target.id === "all") {
    for (const box of all(".request .select")) box.checked = target.checked;
  }
  const diff = target.closest(".field")?.querySelector(".diff");
  if (diff) {
    diff.querySelector("ins").textContent = target.value || "(empty)";
    // A diff that goes away would move the buttons, so it keeps its place.
    diff.hidden = false;
    diff.style.visibility = target.value === target.dataset.original ? "hidden" : "";
  }
});
// The second half of a double click could land on the next page's request.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("button")) event.preventDefault();
});
// A post brings back all that was typed. Any other way off the page would lose it.
let isPosting = false;
document.addEventListener("submit", () => (isPosting = true));
window.addEventListener("beforeunload", (event) => {
  const isUnsent = all(".request:not(.closed)").some((card) => typedIn(card).length > 0);
  if (isUnsent && !isPosting) event.preventDefault();
});
document.addEventListener("visibilitychange", listen);
document.getElementById("all")?.parentElement.removeAttribute("hidden");
document.querySelector("[aria-invalid]")?.focus();
localise(document);
listen();
