// The list of the caller's jobs, which follows those that are unfinished.

import { get, post, remove } from "./api.js";
import { tasks } from "./contract.js";
import { action, errorLine, h, redraw, showError, userText } from "./dom.js";
import { draft } from "./draft.js";
import { deleteIfUnused, fileName } from "./uploads.js";

const PAGE = 20;
const MAX_LISTED = 1000; // the most that the API gives at once
const POLL_MS = 1000;

const list = h("ol", { class: "jobs" });
const line = errorLine();
const older = h(
  "button",
  { hidden: true, onclick: action(line, () => refreshHistory(PAGE)) },
  "Show older jobs",
);
let [limit, timer, latest] = [PAGE, null, null];

export let jobs = [];

export const jobTitle = ({ task, options }) =>
  tasks[task].title + (options.k ? `, k = ${options.k}` : "");
export const jobTime = (job) =>
  new Date(job.created_at).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });

/** A job as an entry of a menu. */
export const jobChoice = (job) => [
  job.id,
  [jobTitle(job), fileName(job.options.dataset), jobTime(job), job.id.slice(-6)]
    .filter(Boolean)
    .join(" · "),
];

export function watchHistory(parent) {
  parent.append(line, list, older);
  addEventListener("hashchange", drawList);
  addEventListener("focus", () => refreshHistory());
  refreshHistory();
}

/** Resolves once `jobs` has been loaded. */
export const historyLoaded = () => latest;

export function refreshHistory(more = 0) {
  limit = Math.min(limit + more, MAX_LISTED);
  return (latest = Promise.resolve(latest).then(load)); // in turn, so that no old answer wins
}

async function load() {
  clearTimeout(timer);
  try {
    const page = await get(`v1/jobs?limit=${limit}`);
    jobs = page.jobs;
    older.hidden = !page.next || limit === MAX_LISTED;
    showError(line, null);
    drawList();
  } catch (error) {
    if (error.status !== 401) showError(line, error);
  }
  if (jobs.some((job) => !job.finished_at)) timer = setTimeout(refreshHistory, POLL_MS);
}

export async function startJob(task, options) {
  const job = await post(`v1/${task}?inline=false`, options);
  refreshHistory();
  return job;
}

export async function cancelJob(job) {
  await post(job.links.cancel).finally(refreshHistory);
}

async function deleteJob(job) {
  if (!confirm("Delete this job and its result? Saved models are kept.")) return;
  await remove(job.links.self);
  await refreshHistory();
  if (location.hash.endsWith(job.id)) location.hash = "";
  else list.querySelector("a")?.focus();
  if (job.options.dataset !== draft.dataset) await deleteIfUnused(job.options.dataset, jobs);
}

export function progressBar({ status, progress: { stage, fraction } }) {
  return [
    h("progress", { value: fraction || null, "aria-label": "Progress" }),
    h("small", {}, status === "queued" ? status : stage),
  ];
}

// An entry is kept while its job is unchanged, and with it any error that it shows.
const entries = new Map();

function drawList() {
  const items = jobs.map((job) => {
    if (entries.get(job.id)?.dataset.status !== job.status) entries.set(job.id, entry(job));
    const item = entries.get(job.id);
    item.querySelector("a").ariaCurrent = location.hash.endsWith(job.id) ? "page" : null;
    if (!job.finished_at) redraw(item.querySelector(".progress"), progressBar(job));
    return item;
  });
  if (!items.length) items.push(h("li", { class: "muted" }, "None yet."));
  // Moving an element between a press and a release would lose the click.
  if (items.length !== list.children.length || items.some((item, at) => item !== list.children[at]))
    redraw(list, items);
}

function entry(job) {
  const failure = errorLine();
  const [verb, work] = job.finished_at ? ["Delete", deleteJob] : ["Cancel", cancelJob];
  const name = fileName(job.options.dataset);
  return h(
    "li",
    { "data-status": job.status },
    h(
      "a",
      { id: `open-${job.id}`, href: `#jobs/${job.id}` },
      jobTitle(job),
      name && h("small", {}, userText(name)),
    ),
    h("small", {}, jobTime(job), " · ", h("span", { class: `status ${job.status}` }, job.status)),
    h("small", { class: "id" }, job.id),
    h("div", { class: "progress" }),
    h(
      "button",
      {
        id: `end-${job.id}`,
        class: "link",
        "aria-describedby": `open-${job.id}`,
        onclick: action(failure, () => work(job)),
      },
      verb,
    ),
    failure,
  );
}
