// Every page works without scripts. This one adds local times and live updates.

export const main = document.querySelector("main");
export const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

function localise(root) {
  // People need no seconds, but a run's story does.
  const timeStyle = main.dataset.version ? "medium" : "short";
  const clock = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle });
  for (const time of all("time", root)) time.textContent = clock.format(new Date(time.dateTime));
  return root;
}

// Something that the person must be told. `link` names the reload that mends it.
export class Trouble extends Error {
  constructor(message, link) {
    super(message);
    this.link = link;
  }
}

export function warn(message, link) {
  const banner = document.getElementById("trouble");
  banner.textContent = message;
  if (!link) return;
  const href = location.pathname + location.search;
  banner.append(" ", Object.assign(document.createElement("a"), { href, textContent: link }));
}

// Tabs share a sign-in, so a page takes nothing that was made for someone else.
export async function read(response) {
  if (response.status === 401) throw new Trouble("You are signed out.", "Sign in");
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const [was, now] = [main.dataset.user, page.querySelector("main").dataset.user];
  if (now === was) return localise(page);
  const message = `This page is ${was}'s, but ${now} is signed in now, so it decides nothing.`;
  throw new Trouble(message, `Go on as ${now}`);
}

export async function load(address) {
  const response = await fetch(address, { headers: { accept: "text/html" } });
  const page = await read(response);
  if (!response.ok) throw new Error(`${address} gave ${response.status}`);
  return page;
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
  return true;
}

let stream;
let update = updateRegions;
let isWatching = false;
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
      if (await update()) shown = version;
      setOffline(false);
    } catch (error) {
      if (!(error instanceof Trouble)) setOffline(true);
      else if (!document.querySelector("#trouble a")) warn(error.message, error.link);
      await pause(3000);
    }
    await pause(200);
  }
  isUpdating = false;
}

// For what changes with no news from the server.
export function readAgain() {
  shown = null;
  return catchUp();
}

// A browser has six connections to a server, so a hidden tab gives its stream up.
function listen() {
  stream?.close();
  if (document.hidden || !isWatching) return;
  const source = (stream = new EventSource(main.dataset.stream));
  source.addEventListener("change", (event) => {
    latest = JSON.parse(event.data).version;
    setOffline(false);
    catchUp();
  });
  source.onerror = async () => {
    await pause(2000);
    setOffline(stream.readyState !== source.OPEN);
    if (source !== stream || source.readyState !== source.CLOSED) return;
    // It was refused, and a browser does not try again. Reading the page tells why.
    readAgain();
    listen();
  };
}

// `refresh` brings the page up to date, or gives false to be called again.
export function watch(refresh) {
  update = refresh;
  isWatching = true;
  listen();
}

// The second half of a double click could land on the next page's request.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("button")) event.preventDefault();
});
document.getElementById("sign-out")?.addEventListener("click", () => {
  const drafts = Object.keys(sessionStorage).filter((key) => key.startsWith("agentic draft "));
  for (const key of drafts) sessionStorage.removeItem(key);
});
document.addEventListener("visibilitychange", listen);
localise(document);
if (main.dataset.version) watch(updateRegions);
