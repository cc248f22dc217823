// The run pages: zooming the graph, the reader's time zone, and news that comes with no record.

import { all, readAgain } from "./page.js";

const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
document.getElementById("zone").textContent = zone;

// Times that were searched for already stay in the zone that they were given in.
const search = document.querySelector(".search");
if (search && !search.since.value && !search.until.value) {
  search.zone.value = zone;
  for (const label of all("[data-zone]")) label.textContent = zone;
}

// A page that is slow to make is asked for less often.
async function poll() {
  const began = performance.now();
  const seconds = document.querySelector("[data-poll]")?.dataset.poll;
  if (seconds && !document.hidden && document.getSelection().isCollapsed) await readAgain();
  setTimeout(poll, Math.max(1000 * (seconds ?? 2), 5 * (performance.now() - began)));
}
setTimeout(poll, 2000);

// The zoom is kept on the box, which outlives the updates of what is in it.
function addZoom(card, box) {
  const svg = () => box.querySelector("svg");
  const width = () => svg().getBoundingClientRect().width;

  function zoomTo(wanted, x = box.clientWidth / 2, y = box.clientHeight / 2) {
    const [old, full] = [width(), svg().viewBox.baseVal.width];
    const factor = Math.min(Math.max(wanted, Math.min(100, full)), 3 * full) / old;
    const [left, top] = [(box.scrollLeft + x) * factor - x, (box.scrollTop + y) * factor - y];
    box.style.setProperty("--width", `${old * factor}px`);
    box.className = "zoomed";
    box.scrollTo(left, top);
  }

  const actions = {
    in: () => zoomTo(width() * 1.3),
    out: () => zoomTo(width() / 1.3),
    fit: () => (box.className = "fitted"),
    window(button) {
      button.ariaPressed = card.classList.toggle("filling");
      actions.fit();
    },
  };
  for (const button of all("[data-zoom]")) {
    button.addEventListener("click", () => svg() && actions[button.dataset.zoom](button));
  }
  card.querySelector(".zoom").hidden = false;
  document.addEventListener("keydown", ({ key }) => {
    if (key === "Escape") card.querySelector("[aria-pressed=true]")?.click();
  });
  box.addEventListener("wheel", (event) => {
    if (!(event.ctrlKey && svg())) return;
    event.preventDefault();
    const { left, top } = box.getBoundingClientRect();
    zoomTo(width() * Math.exp(-event.deltaY / 300), event.clientX - left, event.clientY - top);
  });
  box.addEventListener("pointermove", (event) => {
    if (event.buttons === 1 && event.pointerType === "mouse") {
      box.scrollBy(-event.movementX, -event.movementY);
    }
  });
}

function lightEdges({ target }) {
  const step = target.closest("[data-step]")?.dataset.step;
  for (const edge of all(".edge")) {
    edge.classList.toggle("lit", edge.dataset.from === step || edge.dataset.to === step);
  }
}

const graph = document.getElementById("graph");
if (graph) {
  addZoom(document.getElementById("drawing"), graph);
  for (const type of ["pointerover", "focusin"]) graph.addEventListener(type, lightEdges);
}
