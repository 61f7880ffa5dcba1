// Calls to the public API. Paths are relative, so that the page works under a prefix.

import { h } from "./dom.js";
import { apiKey, askForKey } from "./key.js";

const POLL_SECONDS = 0.3; // often enough for a progress bar; the answer comes at once when the job ends

/** A problem document (RFC 9457) as an error. */
export class Problem extends Error {
  constructor({ detail, status }) {
    super(detail);
    this.status = status;
  }
}

export async function send(path, { json, headers = {}, ...init } = {}) {
  if (apiKey) headers.Authorization = `Bearer ${apiKey}`;
  if (json) [init.body, headers["Content-Type"]] = [JSON.stringify(json), "application/json"];
  const response = await fetch(path, { ...init, headers }).catch((error) => {
    throw init.signal?.aborted ? error : new Error("The server did not answer. Try again.");
  });
  if (response.ok) return response;
  if (response.status === 401) askForKey();
  const ofProxy = { status: response.status, detail: `The server answered ${response.status}.` };
  throw new Problem(await response.json().catch(() => ofProxy));
}

export const get = async (path, init) => (await send(path, init)).json();
export const post = (path, json, init) => get(path, { method: "POST", json, ...init });
export const remove = (path) => send(path, { method: "DELETE" });

/** Returns the job once it has ended, and tells `onProgress` of it until then. */
export async function finished(job, onProgress, signal) {
  while (!job.finished_at) {
    onProgress(job);
    const headers = { Prefer: `wait=${POLL_SECONDS}` };
    job = await get(`${job.links.self}?inline=false`, { headers, signal });
  }
  return job;
}

/** Save a file of the API. A plain link could not send the key. */
export async function download(path, name) {
  const href = URL.createObjectURL(await (await send(path)).blob());
  h("a", { href, download: name }).click();
  URL.revokeObjectURL(href);
}
