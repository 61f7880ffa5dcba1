// A job: its progress or its failure, or else its result with what can be done next.

import { download, get, send } from "./api.js";
import { action, errorLine, h, table, userText } from "./dom.js";
import { historyLoaded, jobTime, jobTitle } from "./history.js";
import { compareForm, explainButton, otherKs } from "./next-runs.js";
import { follow } from "./running.js";
import { labelButton, saveModelForm } from "./saving.js";
import { fileName } from "./uploads.js";

const MATRIX_CORNER = 10; // rows and columns shown of a matrix

export async function jobView(view, id, signal) {
  const started = await get(`v1/jobs/${id}?inline=false`, { signal });
  const [title, name] = [h("h1", {}, jobTitle(started)), fileName(started.options.dataset)];
  view.append(
    title,
    h(
      "p",
      { class: "muted" },
      name && [userText(name), " · "],
      jobTime(started),
      " · ",
      h("span", { class: "id" }, id),
    ),
  );
  const [job] = await Promise.all([follow(view, started, signal), historyLoaded()]);
  title.textContent = jobTitle(job);

  const frame = h("iframe", { title: "Report", sandbox: "allow-same-origin allow-modals" });
  const card = h("section", { class: "card" }, downloads(job, frame));
  if (job.result.profile) {
    const [next, line] = [h("div"), errorLine()];
    const hasModel = Boolean(job.links.centers); // a clustered proximity matrix has neither
    const buttons = [explainButton(job, next, line, signal), labelButton(job.id)];
    next.append(h("div", { class: "row" }, h("span", {}, "Next"), buttons), line);
    card.append(otherKs(job, signal), ...(hasModel ? [next, saveModelForm(job)] : []));
  }
  if (job.links.labels) card.append(compareForm(job, signal));
  view.append(card, ...(job.links.labels ? [] : await matrices(job, signal)));
  await showReport(view, frame, job, signal);
}

function downloads(job, frame) {
  const line = errorLine();
  const stem = fileName(job.options.dataset)?.replace(/\.[^.]*$/, "") ?? job.id;
  const button = (text, path, suffix) =>
    h("button", { onclick: action(line, () => download(path, `${stem}-${suffix}`)) }, text);
  const formats = (text, path, suffix) => [
    button(`${text} (CSV)`, `${path}.csv`, `${suffix}.csv`),
    button(`${text} (Parquet)`, `${path}.parquet`, `${suffix}.parquet`),
  ];
  const files = job.links.table
    ? formats("Labelled table", `${job.links.self}/table`, "labelled")
    : arrayNames(job).map((name) => formats(name, `${job.links.self}/arrays/${name}`, name));
  const print = h("button", { onclick: () => frame.contentWindow?.print() }, "Print");
  return [
    h(
      "div",
      { class: "row" },
      h("span", {}, "Download"),
      files,
      button("Report", job.links.report, "report.html"),
      print,
    ),
    line,
  ];
}

const arrayNames = ({ links }) =>
  Object.keys(links).filter((name) => links[name].includes("/arrays/"));

/** The top left corner of each matrix in a result that has no clusters. */
async function matrices(job, signal) {
  if (!arrayNames(job).length) return [];
  const { result } = await get(job.links.self, { signal });
  const cell = (value) => value?.toLocaleString("en", { maximumSignificantDigits: 6 }) ?? "";
  return arrayNames(job)
    .filter((name) => Array.isArray(result[name]?.[0]))
    .map((name) => {
      const rows = result[name]
        .slice(0, MATRIX_CORNER)
        .map((row) => row.slice(0, MATRIX_CORNER).map(cell));
      const headings = rows[0].map((_, at) => userText(result.features?.[at] ?? at + 1));
      const size = `${result[name].length.toLocaleString("en")} by ${result[name][0].length.toLocaleString("en")}`;
      return h(
        "section",
        { class: "card" },
        h("h2", {}, `The start of ${name}, which is ${size}`),
        table(name, headings, rows),
      );
    });
}

/** The frame runs no script. It gets the report as text, since it could not send the key itself. */
async function showReport(view, frame, job, signal) {
  const waiting = h("p", { role: "status", class: "muted" }, "Drawing the report…");
  view.append(waiting);
  frame.srcdoc = await (
    await send(job.links.report, { signal }).finally(() => waiting.remove())
  ).text();
  frame.onload = () => {
    const page = frame.contentDocument.documentElement;
    page.querySelector("nav")?.remove(); // its links to downloads repeat the buttons above
    new ResizeObserver(() => (frame.style.height = `${page.offsetHeight}px`)).observe(page);
  };
  view.append(frame);
}
