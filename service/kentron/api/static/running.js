// Shows a job while it runs.

import { finished, Problem } from "./api.js";
import { action, errorLine, h, redraw } from "./dom.js";
import { cancelJob, progressBar, refreshHistory, startJob } from "./history.js";

/** Show the job's progress in `parent`. Returns the job if it succeeds, and otherwise throws why not. */
export async function follow(parent, started, signal) {
  const [bar, line] = [h("div", { class: "progress", role: "status" }), errorLine()];
  const cancel = h(
    "button",
    { type: "button", onclick: action(line, () => cancelJob(started)) },
    "Cancel",
  );
  const box = h("div", { class: "running" }, bar, cancel, line);
  parent.append(box);
  const job = await finished(started, (now) => redraw(bar, progressBar(now)), signal).finally(() =>
    box.remove(),
  );
  if (!started.finished_at) refreshHistory();
  if (job.status !== "succeeded")
    throw new Problem(job.error ?? { detail: "The job was cancelled." });
  return job;
}

/** Run a job where the user asked for it, so that an error shows there, and then open its result. */
export async function runAndOpen(parent, task, options, signal) {
  const job = await follow(parent, await startJob(task, options), signal);
  location.hash = `jobs/${job.id}`;
}
