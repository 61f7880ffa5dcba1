// A place to choose a file. One that is dropped anywhere on the page counts too.

import { h } from "./dom.js";

export function filePicker(onFile, signal) {
  const input = h("input", { id: "file", type: "file" });
  input.onchange = () => {
    onFile(input.files[0]);
    input.value = ""; // so that the same file can be chosen again, once it has been mended
  };
  const hint = "or drop one here: CSV, Excel, Parquet, JSON or .npy";
  const zone = h("label", { class: "drop" }, input, h("strong", {}, "Choose a file"), hint);
  const onDrag = (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    zone.classList.toggle("over", event.type === "dragover");
    if (event.type === "drop") onFile(event.dataTransfer.files[0]);
  };
  for (const type of ["dragover", "dragleave", "drop"])
    document.addEventListener(type, onDrag, { signal });
  return zone;
}
