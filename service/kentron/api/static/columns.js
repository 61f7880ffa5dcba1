// The preview of a table: its columns, which the user can choose and type, and its first rows.

import { previewOptions, variants } from "./contract.js";
import { counted, h, select, sentence, table, userText } from "./dom.js";
import { asList } from "./fields.js";

const MAX_SHOWN_COLUMNS = 200; // embeddings have thousands, which nobody ticks one by one
const KINDS = {
  number: "numbers",
  boolean: "yes or no",
  date: "dates",
  nested: "lists",
  empty: "nothing",
};
const TYPE_TITLES = {
  ratio: "quantity",
  nominal: "category",
  ordinal: "ordered category",
  binary: "yes or no",
};
const TYPES = variants(variants(previewOptions.types)[0].additionalProperties).flatMap(
  (form) => form.enum ?? [],
);

/** The options that this table sets, and for which the form needs no field. */
export const COLUMN_OPTIONS = ["columns", "exclude", "types"];

/** `onChange` gets new values for `columns` and `types`. Without it, nothing can be chosen. */
export function columnTable(preview, options, onChange) {
  const types = new Map(Object.entries(options.types ?? {}));
  // When the server could not settle on columns, the user starts from the numeric ones.
  const isUsed = ({ name, kind, used }) =>
    used ?? options.columns?.includes(name) ?? kind === "number";
  const used = new Set(preview.columns.filter(isUsed).map(({ name }) => name));

  function choose(name, isWanted, type) {
    used[isWanted ? "add" : "delete"](name);
    if (type) types.set(name, type);
    else types.delete(name);
    const columns = preview.columns.map((column) => column.name).filter((each) => used.has(each));
    onChange({ columns, types: types.size ? Object.fromEntries(types) : undefined });
  }

  function cells(column, index) {
    const { name, kind, missing } = column;
    const share = (missing / preview.rows).toLocaleString("en", {
      style: "percent",
      maximumSignificantDigits: 2,
    });
    const facts = [
      KINDS[kind] ?? kind,
      missing ? `${missing.toLocaleString("en")} (${share})` : "none",
    ];
    if (!onChange) return [userText(name), ...facts];
    const ticked = ({ target }) => choose(name, target.checked);
    const box = h("input", {
      id: `use-${index}`,
      type: "checkbox",
      checked: used.has(name),
      onchange: ticked,
    });
    const use = used.has(name)
      ? typeControls(column, index, types.get(name), (type) => choose(name, true, type))
      : h(
          "span",
          { class: "muted" },
          options.columns || !column.reason
            ? "left out"
            : sentence(`left out: ${column.reason.split(":")[0]}`),
        );
    return [h("label", { class: "tick" }, box, userText(name)), ...facts, use];
  }

  const headings = ["Column", "Holds", "Gaps", ...(onChange ? ["Used as"] : [])];
  const size = `${counted(preview.rows, "row")} and ${counted(preview.columns.length, "column")}`;
  return [
    h("p", {}, size, onChange && `, of which ${used.size.toLocaleString("en")} will be used`, "."),
    table("Columns", headings, preview.columns.slice(0, MAX_SHOWN_COLUMNS).map(cells)),
    preview.columns.length > MAX_SHOWN_COLUMNS &&
      h("small", {}, `The first ${MAX_SHOWN_COLUMNS} columns are shown.`),
  ];
}

function typeControls(column, index, given, onChange) {
  const title = (type) => TYPE_TITLES[type] ?? type;
  const automatic = given || !column.type ? "automatic" : `${title(column.type)} (automatic)`;
  const type = given?.ordinal ? "ordinal" : given;
  const menu = select(
    {
      id: `type-${index}`,
      "aria-label": `Type of ${column.name}`,
      onchange: ({ target }) => onChange(target.value),
    },
    [["", automatic], ...TYPES.map((each) => [each, title(each)])],
    type,
  );
  const order = h("input", {
    id: `order-${index}`,
    "aria-label": `Order of ${column.name}`,
    placeholder: "low, medium, high",
    value: given?.ordinal?.join(", "),
    onchange: ({ target }) =>
      onChange(target.value ? { ordinal: asList(target.value) } : "ordinal"),
  });
  return [menu, type === "ordinal" && column.kind === "text" && order];
}

export function firstRows(preview) {
  const columns = preview.columns.slice(0, MAX_SHOWN_COLUMNS);
  const cell = (value) =>
    value === null ? h("span", { class: "muted" }, "missing") : userText(value);
  const rows = columns[0].first_values.map((_, row) =>
    columns.map(({ first_values }) => cell(first_values[row])),
  );
  return table(
    "First rows",
    columns.map(({ name }) => userText(name)),
    rows,
  );
}
