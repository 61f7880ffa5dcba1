// The runs that start from a result: another k, an explanation, and a comparison.

import { among, tasks } from "./contract.js";
import { action, errorLine, h, select } from "./dom.js";
import { jobChoice, jobs } from "./history.js";
import { runAndOpen } from "./running.js";

/** One button for each alternative and each neighbouring k. All other options stay as they were. */
export function otherKs({ task, options, result: { k, alternatives } }, signal) {
  const again = task === "elbow" ? "kmeans" : task;
  if (!options.dataset || !("k" in tasks[again].options)) return "";
  const { init, height, ...kept } = among(tasks[again].options, options); // these two would fix k
  const [box, line] = [h("div"), errorLine()];
  const run = (other) =>
    runAndOpen(box, again, { ...kept, k: other }, signal).catch((error) => {
      throw error.status === 404
        ? new Error("The file has expired. Start a new run with it.")
        : error;
    });
  const button = (other) => {
    const text = `${other} clusters${alternatives.includes(other) ? " (suggested)" : ""}`;
    return h("button", { onclick: action(line, () => run(other)) }, text);
  };
  const others = [...new Set([k - 1, k + 1, ...alternatives])].filter((other) => other > 1);
  box.append(
    h("div", { class: "row" }, h("span", {}, "Try"), others.toSorted((a, b) => a - b).map(button)),
    line,
  );
  return box;
}

export function explainButton(job, parent, line, signal) {
  const explain = () => runAndOpen(parent, "explain", { job: job.id }, signal);
  return h("button", { onclick: action(line, explain) }, "Find rules and test stability");
}

/** Compares with another run, or with a column of known classes that the job did not use. */
export function compareForm(job, signal) {
  const runs = jobs.filter((other) => other.links.labels && other.id !== job.id).map(jobChoice);
  const others = [
    ...runs.map(([other, text]) => [{ other }, text]),
    ...Object.keys(job.result.ignored).map((classes) => [{ classes }, `The column ${classes}`]),
  ];
  if (!others.length) return "";
  const [menu, line] = [
    select(
      { id: "other" },
      others.map(([, text], at) => [at, text]),
    ),
    errorLine(),
  ];
  const compare = () =>
    runAndOpen(form, "compare", { job: job.id, ...others[menu.value][0] }, signal);
  const form = h(
    "form",
    { onsubmit: action(line, compare) },
    h("div", { class: "field" }, h("label", { for: "other" }, "Compare with"), menu, line),
    h("button", {}, "Compare"),
  );
  return h("details", {}, h("summary", {}, "Compare with another run or a column"), form);
}
