// The files that this browser has uploaded as datasets. Only the browser knows their names.

import { get, remove } from "./api.js";

const KEEP_SECONDS = 7 * 24 * 3600; // long enough to come back and try another k; jobs keep their rows
const item = (dataset) => `kentron.file.${dataset}`;

export const fileName = (dataset) => localStorage.getItem(item(dataset));

/** Returns the id of the new dataset. */
export async function upload(file, readingOptions, signal) {
  const body = new FormData();
  for (const [name, value] of Object.entries({ ...readingOptions, keep_for: KEEP_SECONDS })) {
    body.set(name, typeof value === "string" ? value : JSON.stringify(value));
  }
  body.set("file", file);
  const { id } = await get("v1/datasets", { method: "POST", body, signal });
  localStorage.setItem(item(id), file.name);
  return id;
}

/** Delete a dataset that was uploaded here, unless one of these jobs could be run again on it. */
export async function deleteIfUnused(dataset, jobs) {
  if (!fileName(dataset) || jobs.some((job) => job.options.dataset === dataset)) return;
  localStorage.removeItem(item(dataset));
  await remove(`v1/datasets/${dataset}`).catch(() => {}); // it may have expired, and otherwise will
}
