// What is typed into a card is kept in the tab, so that it outlasts a link, a reload or a sign-in.
import { all, main } from "./page.js";

const keyOf = (card) => `agentic draft ${main.dataset.user} ${card.dataset.page}`;
const valueOf = (control) =>
  control.type === "checkbox" ? (control.checked ? "on" : "") : control.value;

export const typedIn = (root) =>
  all("[data-original]", root).filter((control) => valueOf(control) !== control.dataset.original);

export const isKept = (card) => sessionStorage.getItem(keyOf(card)) !== null;
export const forget = (card) => sessionStorage.removeItem(keyOf(card));

// With the fields themselves, since rows may have been added. A request's schema never changes.
export function keep(card) {
  if (card.matches(".closed") || typedIn(card).length === 0) return forget(card);
  const fields = all("[data-draft]", card).map((part) => part.innerHTML);
  const values = all("[data-original]", card).map((control) => [control.name, valueOf(control)]);
  forget(card);
  try {
    sessionStorage.setItem(keyOf(card), JSON.stringify({ fields, values }));
  } catch {
    // It is full. `isKept` says so, and leaving the page then asks first.
  }
}

export function restore(card) {
  const draft = JSON.parse(sessionStorage.getItem(keyOf(card)));
  if (!draft || card.matches(".closed")) return;
  all("[data-draft]", card).forEach((part, index) => {
    part.innerHTML = draft.fields[index] ?? part.innerHTML;
  });
  const values = new Map(draft.values);
  for (const control of all("[data-original]", card).filter(({ name }) => values.has(name))) {
    if (control.type === "checkbox") control.checked = values.get(control.name) === "on";
    else control.value = values.get(control.name);
  }
  for (const control of typedIn(card)) control.closest("details")?.setAttribute("open", "");
}
