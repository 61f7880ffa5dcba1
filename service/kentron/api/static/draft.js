// What the form for a new run holds. It outlasts a reload, and a look at a result.

const ITEM = "kentron.draft";

export const draft = JSON.parse(sessionStorage.getItem(ITEM)) ?? {
  dataset: null,
  task: "kmeans",
  options: {},
};

export function updateDraft(changes) {
  sessionStorage.setItem(ITEM, JSON.stringify(Object.assign(draft, changes)));
}
