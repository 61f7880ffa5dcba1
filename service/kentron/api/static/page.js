// Starts the front page, and shows the view that the address names.

import { errorLine, h } from "./dom.js";
import { watchHistory } from "./history.js";
import { jobView } from "./job.js";
import { setUpKeyDialog } from "./key.js";
import { newRunView } from "./new-run.js";

let leaving = new AbortController();

async function showView() {
  leaving.abort();
  const { signal } = (leaving = new AbortController());
  const id = location.hash.match(/^#jobs\/([0-9a-f]{32})$/)?.[1];
  const view = h("div", { tabindex: -1, class: "view" });
  document.querySelector("main").replaceChildren(view);
  view.focus({ preventScroll: true });
  scrollTo(0, 0);
  try {
    await (id ? jobView(view, id, signal) : newRunView(view, signal));
  } catch (error) {
    if (!signal.aborted) view.append(errorLine(error));
  }
}

setUpKeyDialog();
watchHistory(document.querySelector("#history"));
addEventListener("hashchange", showView);
await showView();
