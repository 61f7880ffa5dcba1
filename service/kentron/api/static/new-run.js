// The form for a new run: a file, its columns, and a method with its options.

import { get, post } from "./api.js";
import { COLUMN_OPTIONS, columnTable, firstRows } from "./columns.js";
import { among, previewOptions, readingOptions, tasks } from "./contract.js";
import { action, errorLine, h, redraw, select, sentence, showError, userText } from "./dom.js";
import { draft, updateDraft } from "./draft.js";
import { errorLineFor, field } from "./fields.js";
import { filePicker } from "./file-picker.js";
import { historyLoaded, jobChoice, jobs } from "./history.js";
import { runAndOpen } from "./running.js";
import { deleteIfUnused, fileName, upload } from "./uploads.js";

const STARTED_FROM_A_RESULT = ["explain", "compare"];

const isOfEveryJob = (name) => Object.values(tasks).every((task) => name in task.options);
const jobOptionsLast = (first, second) => isOfEveryJob(first) - isOfEveryJob(second);

export async function newRunView(view, signal) {
  const form = new RunForm(signal);
  view.append(h("h1", {}, "Find the groups in a table"), form.element);
  await form.load();
}

class RunForm {
  #signal;
  #file = null; // a reload loses it, and leaves the dataset
  #preview = null;
  #lastRead;
  #reading = new AbortController();
  #choices = { column: [], job: [], model: [], dataset: [] };

  #fileStatus = h("p", { role: "status" });
  #fileError = errorLine();
  #readingFields = h("div", { class: "fields" });
  #columns = h("div");
  #columnError = errorLine();
  #rows = h("div");
  #columnCard = h(
    "section",
    { class: "card", hidden: true },
    h("h2", {}, "Columns"),
    this.#columns,
    this.#columnError,
    this.#rows,
  );
  #method = h("div");
  #runError = errorLine();
  #runCard = h("section", { class: "card" }, h("h2", {}, "Method"), this.#method);

  constructor(signal) {
    this.#signal = signal;
    this.#runCard.append(
      h("p", {}, h("button", { id: "run", class: "primary" }, "Run")),
      this.#runError,
    );
    const run = action(this.#runError, () => this.#run());
    this.element = h("form", { onsubmit: run }, this.#fileCard(), this.#columnCard, this.#runCard);
  }

  async load() {
    this.#drawFields();
    const [{ models }, { datasets }] = await Promise.all([
      get("v1/models?limit=1000"),
      get("v1/datasets"),
      historyLoaded(),
    ]);
    Object.assign(this.#choices, {
      model: models.map(({ name, k }) => [name, `Model ${name}, k = ${k}`]),
      job: jobs.filter((job) => job.links.centers).map(jobChoice),
      dataset: datasets.map(({ id }) => [id, fileName(id) ?? id]),
    });
    this.#drawFields();
    if (!this.#file) await this.#read();
  }

  #fileCard() {
    const reading = h("details", {}, h("summary", {}, "How the file is read"), this.#readingFields);
    return h(
      "section",
      { class: "card" },
      h("h2", {}, "File"),
      filePicker((file) => this.#chooseFile(file), this.#signal),
      this.#fileStatus,
      this.#fileError,
      reading,
    );
  }

  #chooseFile(file) {
    this.#file = file;
    const { job, k } = draft.options; // the others may name columns of the earlier file
    updateDraft({ options: { job, k } });
    this.#dropDataset();
    this.#drawFields();
    this.#read();
  }

  #dropDataset() {
    const { dataset } = draft;
    historyLoaded().then(() => deleteIfUnused(dataset, jobs));
    updateDraft({ dataset: null });
    this.#preview = null;
  }

  #setOptions(changes) {
    const options = { ...draft.options, ...changes };
    const [name] = Object.keys(changes);
    if (name in readingOptions) {
      for (const each of COLUMN_OPTIONS) delete options[each];
      if (this.#file) this.#dropDataset(); // or an option that is taken back would stay in the dataset
    } else if (this.#choices.column.some(([column]) => column === changes[name])) {
      options.columns &&= options.columns.filter((column) => column !== changes[name]); // it has another role now
    }
    updateDraft({ options });
    if (name in previewOptions) this.#read();
  }

  /** The options that are set, and that the chosen task has. */
  get #options() {
    return among(tasks[draft.task].options, draft.options);
  }

  #read() {
    return (this.#lastRead = this.#uploadAndPreview());
  }

  /** Upload the file if that is still to do, and show what the options make of its columns. */
  async #uploadAndPreview() {
    if (!this.#file && !draft.dataset) return;
    this.#reading.abort();
    this.#reading = new AbortController();
    const signal = AbortSignal.any([this.#reading.signal, this.#signal]);
    const name = this.#file?.name ?? fileName(draft.dataset);
    this.#clearErrors();
    this.#columnCard.ariaBusy = "true";
    redraw(this.#fileStatus, "Reading ", userText(name), "…");
    try {
      updateDraft({
        dataset:
          draft.dataset ?? (await upload(this.#file, among(readingOptions, draft.options), signal)),
      });
      this.#preview = await post(
        `v1/datasets/${draft.dataset}/preview`,
        among(previewOptions, this.#options),
        { signal },
      );
      redraw(this.#fileStatus, h("strong", {}, userText(name)));
    } catch (error) {
      if (signal.aborted) return;
      redraw(this.#fileStatus);
      if (error.status === 404) this.#dropDataset();
      this.#showProblem(
        error.status === 404 ? new Error("The file has expired. Choose it again.") : error,
        this.#fileError,
      );
    }
    this.#columnCard.ariaBusy = null;
    this.#drawColumns();
  }

  #drawColumns() {
    const preview = this.#preview;
    this.#columnCard.hidden = !preview;
    if (!preview) return;
    const canChoose = "columns" in tasks[draft.task].options;
    redraw(
      this.#columns,
      columnTable(preview, draft.options, canChoose && ((changes) => this.#setOptions(changes))),
    );
    const notices = canChoose
      ? preview.notices.map(({ message }) => h("li", {}, sentence(message)))
      : [];
    redraw(
      this.#rows,
      h("ul", { class: "notices" }, notices),
      h("h3", {}, "First rows"),
      firstRows(preview),
    );
    if (canChoose && preview.problem)
      this.#showProblem(new Error(preview.problem.detail), this.#columnError);

    const columns = preview.columns.map(({ name }) => [name, name]);
    if (JSON.stringify(columns) === JSON.stringify(this.#choices.column)) return;
    this.#choices.column = columns;
    this.#drawMethod();
  }

  #drawFields() {
    redraw(this.#readingFields, this.#fields(Object.keys(readingOptions)));
    this.#drawMethod();
  }

  #drawMethod() {
    const { options, required, description } = tasks[draft.task];
    const elsewhere = ["dataset", "webhook", ...COLUMN_OPTIONS, ...Object.keys(readingOptions)];
    const groups = Object.groupBy(
      Object.keys(options).filter((name) => !elsewhere.includes(name)),
      (name) =>
        name === "k" || required.includes(name)
          ? "main"
          : name in tasks.preprocess.options
            ? "shared"
            : "own",
    );
    const folded = (title, names) => {
      const open = names?.some((name) => name in this.#options);
      return (
        names &&
        h(
          "details",
          { open },
          h("summary", {}, title),
          h("div", { class: "fields" }, this.#fields(names)),
        )
      );
    };
    const offered = Object.entries(tasks).filter(([name]) => !STARTED_FROM_A_RESULT.includes(name));
    const menu = select(
      { id: "task", "aria-describedby": "task-help", onchange: () => this.#chooseTask(menu.value) },
      offered.map(([name, { title }]) => [name, title]),
      draft.task,
    );
    const task = h(
      "div",
      { class: "field" },
      h("label", { for: "task" }, "Method"),
      menu,
      h("small", { id: "task-help" }, sentence(description ?? "")),
    );
    redraw(
      this.#method,
      h("div", { class: "fields" }, task, this.#fields(groups.main ?? [])),
      folded("Options of this method", groups.own),
      folded("Gaps, scaling and other options", groups.shared?.toSorted(jobOptionsLast)),
    );
  }

  #chooseTask(task) {
    // An option of the same name may take other values in another task, as `metric` does.
    const { job, k } = draft.options;
    updateDraft({ task, options: { job, k, ...among(tasks.preprocess.options, draft.options) } });
    this.#drawMethod();
    this.#read();
  }

  #fields(names) {
    const schemas = tasks[draft.task].options;
    const changed = (name) => (value) => this.#setOptions({ [name]: value });
    return names.map((name) =>
      field(name, schemas[name], draft.options[name], this.#choices, changed(name)),
    );
  }

  async #run() {
    if (!draft.dataset) await this.#lastRead;
    if (!draft.dataset && this.#fileError.textContent)
      return this.#fileError.scrollIntoView({ block: "center" });
    this.#clearErrors();
    try {
      if (!draft.dataset) throw new Error("Choose a file first.");
      await runAndOpen(
        this.#runCard,
        draft.task,
        { ...this.#options, dataset: draft.dataset },
        this.#signal,
      );
    } catch (error) {
      if (this.#signal.aborted) return;
      const namesColumn = this.#preview && /\bcolumn\b/i.test(error.message);
      const line = this.#showProblem(error, namesColumn ? this.#columnError : this.#runError);
      line.scrollIntoView({ block: "center" });
      line.closest(".field")?.querySelector("input, select").focus();
    }
  }

  /** Show an error beside the option that it names, or else in `fallback`. Returns where. */
  #showProblem(error, fallback) {
    const line = errorLineFor(this.element, error.message, this.#options) ?? fallback;
    showError(line, error);
    return line;
  }

  #clearErrors() {
    for (const line of this.element.querySelectorAll(".error")) showError(line, null);
  }
}
