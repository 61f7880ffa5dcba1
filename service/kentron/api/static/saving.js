// Names a result's clusters, saves it as a model, and leads on to labelling a new file.

import { get } from "./api.js";
import { action, counted, errorLine, h, redraw, userText } from "./dom.js";
import { updateDraft } from "./draft.js";

/** `source` is a job's id or a model's name. */
export function labelButton(source, text = "Label a new file") {
  const open = () => {
    updateDraft({ dataset: null, task: "predict", options: { job: source } });
    location.hash = "";
  };
  return h("button", { type: "button", onclick: open }, text);
}

export function saveModelForm(job) {
  const { k, profile } = job.result;
  const unnamed = (cluster) => `Cluster ${cluster}`;
  const inputs = new Map(
    profile.map(({ cluster }) => [
      cluster,
      h("input", { id: `name-${cluster}`, maxlength: 200, dir: "auto" }),
    ]),
  );
  const clusterFields = profile.map(({ cluster, size, description }) =>
    h(
      "div",
      { class: "field" },
      h("label", { for: `name-${cluster}` }, `${unnamed(cluster)}, ${counted(size, "row")}`),
      inputs.get(cluster),
      h("small", {}, userText(description)),
    ),
  );
  const name = h("input", {
    id: "model-name",
    required: true,
    placeholder: "such as customer-segments",
  });
  const [line, saved] = [errorLine(), h("div", { class: "row", role: "status" })];

  async function save() {
    const path = `v1/models/${encodeURIComponent(name.value.trim())}`;
    const existing = await get(path).catch((error) =>
      error.status === 404 ? null : Promise.reject(error),
    );
    if (
      existing &&
      !confirm(`Replace ${existing.name} with a new version? Whatever uses it will switch.`)
    )
      return;
    const given = Array.from({ length: k }, (_, cluster) => inputs.get(cluster)?.value.trim());
    const cluster_names = given.some(Boolean)
      ? given.map((text, cluster) => text || unnamed(cluster))
      : null;
    const model = await get(path, { method: "PUT", json: { job: job.id, cluster_names } });
    redraw(
      saved,
      h("p", {}, `Saved as version ${model.version} of ${model.name}.`),
      labelButton(model.name, "Label a new file with it"),
    );
  }

  const form = h(
    "form",
    { onsubmit: action(line, save) },
    h("div", { class: "fields" }, clusterFields),
    h(
      "div",
      { class: "field" },
      h("label", { for: "model-name" }, "Name of the model"),
      name,
      line,
    ),
    h("button", { class: "primary" }, "Save"),
    saved,
  );
  return h("details", {}, h("summary", {}, "Name the clusters and save the model"), form);
}
