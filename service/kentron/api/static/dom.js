// Builds elements. Nothing here parses HTML, so users' text always stays text.

/** An element. Functions become listeners, and false or absent attributes and children are left out. */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.replace(/^on/, ""), value);
    else if (value !== false && value != null)
      element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...present(children));
  return element;
}

/** Replace the children, and keep the keyboard's focus on the control with the same id. */
export function redraw(parent, ...children) {
  const focused = parent.contains(document.activeElement) && document.activeElement.id;
  parent.replaceChildren(...present(children));
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
}

function present(children) {
  return children.flat(Infinity).filter((child) => child || child === 0);
}

/** A user's text, isolated so that a right-to-left one does not reorder its neighbours. */
export const userText = (text) => h("bdi", {}, text);

/** A sentence of the API, which puts the names of options in backticks. */
export const sentence = (text) =>
  text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? h("code", {}, part) : part));

export const counted = (count, noun) =>
  `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

export const errorLine = (error) =>
  h("p", { class: "error", role: "alert" }, error && sentence(error.message));

export function showError(line, error) {
  line.replaceChildren(...(error ? sentence(error.message) : []));
  for (
    let box = error && line.closest("details");
    box;
    box = box.parentElement.closest("details")
  ) {
    box.open = true;
  }
}

/** A listener that ignores repeats while `work` runs, and shows its failure in `line`. */
export function action(line, work) {
  return async (event) => {
    event.preventDefault();
    const control = event.currentTarget;
    if (control.ariaBusy) return;
    control.ariaBusy = "true"; // unlike `disabled`, this keeps the focus
    showError(line, null);
    try {
      await work();
    } catch (error) {
      if (error.name !== "AbortError") showError(line, error);
    } finally {
      control.ariaBusy = null;
    }
  };
}

/** `choices` holds pairs of a value and its text. */
export function select(attributes, choices, chosen) {
  const options = choices.map(([value, text]) =>
    h("option", { value, selected: value === chosen }, text),
  );
  return h("select", attributes, options);
}

/** A table that scrolls by itself, also by keyboard. */
export function table(title, headings, rows) {
  const head = h(
    "tr",
    {},
    headings.map((heading) => h("th", { scope: "col" }, heading)),
  );
  const body = rows.map((cells) =>
    h(
      "tr",
      {},
      cells.map((cell) => h("td", {}, cell)),
    ),
  );
  return h(
    "div",
    { class: "scroller", tabindex: 0, role: "region", "aria-label": title },
    h("table", {}, h("thead", {}, head), h("tbody", {}, body)),
  );
}
