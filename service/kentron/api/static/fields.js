// A form field for any option, made from its schema alone.

import { variants } from "./contract.js";
import { errorLine, h, select, sentence, userText } from "./dom.js";

const MAX_PER_COLUMN_FIELDS = 200;
const YES_NO = [
  [true, "yes"],
  [false, "no"],
];

export const asList = (text) =>
  text
    .split(",")
    .map((item) => item.trim())
    .filter(Boolean);

/**
 * `choices` has pairs of a value and its text for each kind of thing that an option can refer to.
 * `onChange` gets the new value, which is undefined if the option is left out.
 */
export function field(name, schema, value, choices, onChange) {
  const id = `option-${name}`;
  const attributes = { id, "aria-describedby": `${id}-help` };
  return h(
    "div",
    { class: "field", "data-option": name },
    h("label", { for: id }, schema.title),
    control(attributes, schema, value, choices, onChange),
    h("small", { id: `${id}-help` }, sentence(schema.description?.split("\n\n`")[0] ?? "")),
    errorLine(),
  );
}

function control(attributes, schema, value, choices, onChange) {
  const forms = variants(schema);
  const blank = schema.default === undefined ? "automatic" : `${schema.default} (default)`;
  const menu = (pairs, first = blank) => {
    const chosen = ({ target }) => onChange(pairs[target.selectedIndex - 1]?.[0]);
    return select({ ...attributes, onchange: chosen }, [["", first], ...pairs], value);
  };
  const input = (parse, placeholder = blank) => {
    const typed = ({ target }) => onChange(target.value === "" ? undefined : parse(target.value));
    return h("input", { ...attributes, value, placeholder, onchange: typed });
  };

  const kinds = forms.find((form) => form["x-refers-to"])?.["x-refers-to"];
  if (kinds)
    return menu(
      kinds.flatMap((kind) => choices[kind]),
      "none chosen",
    );
  const words = forms.flatMap((form) => form.enum ?? []).filter((word) => word !== schema.default);
  if (words.length) return menu(words.map((word) => [word, word]));
  const types = new Set(forms.map((form) => form.type));
  if (types.has("boolean")) return menu(YES_NO);
  // Numbers go as text too. A number field would turn a typing error into no option, silently.
  if (types.has("number") || types.has("integer") || types.has("string")) return input(String);
  if (types.has("array")) return input(asList, "separate with commas");
  return perColumn(attributes, forms[0].additionalProperties, value, choices, onChange);
}

/** An option that is an object has an entry for each column that it names. */
function perColumn(attributes, schema, value, choices, onChange) {
  const entries = new Map(Object.entries(value ?? {}));
  const rows = choices.column.slice(0, MAX_PER_COLUMN_FIELDS).map(([name]) => {
    const changed = (entry) => {
      if (entry === undefined) entries.delete(name);
      else entries.set(name, entry);
      onChange(entries.size ? Object.fromEntries(entries) : undefined);
    };
    return h("label", {}, userText(name), control({}, schema, entries.get(name), choices, changed));
  });
  return h("details", { class: "per-column" }, h("summary", attributes, "For each column"), rows);
}

/** The error line of the option that a message names, or nothing. Options that are set come first. */
export function errorLineFor(form, message, options) {
  const names = [...message.matchAll(/`(\w+)|^(\w+) is |(\w+)=/g)].map((match) =>
    match.slice(1).join(""),
  );
  const line = (name) => form.querySelector(`[data-option="${name}"] > .error`);
  return (
    names
      .filter((name) => options[name] !== undefined)
      .map(line)
      .find(Boolean) ?? names.map(line).find(Boolean)
  );
}
