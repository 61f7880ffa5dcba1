const $ = (selector) => document.querySelector(selector);
const takesK = new Map();

async function call(path, init = {}) {
  const key = $("#key").value.trim();
  const headers = { ...init.headers, ...(key && { Authorization: `Bearer ${key}` }) };
  const response = await fetch(path, { ...init, headers });
  if (response.status === 401) {
    $("details").open = true;
    $("#key").focus();
    throw new Error("This server needs a valid API key.");
  }
  if (!response.ok) throw new Error((await response.json()).detail);
  return response;
}

async function loadTasks() {
  const { paths } = await (await fetch("openapi.json")).json();
  for (const { post } of Object.values(paths)) {
    const options = post?.tags.includes("Tasks") && post.requestBody.content["application/json"].schema;
    if (!options || options.required) continue;
    takesK.set(post.operationId, "k" in options.properties);
    $("#task").add(new Option(post.summary, post.operationId));
  }
}

function formData() {
  const fields = new FormData();
  const options = JSON.parse($("#options").value.trim() || "{}");
  if ($("#k").value && !$("#k-field").hidden) options.k = $("#k").value;
  for (const [name, value] of Object.entries(options)) {
    fields.set(name, typeof value === "string" ? value : JSON.stringify(value));
  }
  fields.set("file", $("#file").files[0]);
  return fields;
}

function showProgress(stage, fraction) {
  $("#stage").textContent = stage;
  if (fraction) $("progress").value = fraction;
  else $("progress").removeAttribute("value");
}

async function cluster() {
  showProgress("uploading");
  let job = await (await call(`v1/${$("#task").value}`, { method: "POST", body: formData() })).json();
  const path = `v1/jobs/${job.id}`;
  $("#cancel").hidden = false;
  $("#cancel").onclick = () => call(`${path}/cancel`, { method: "POST" }).catch(() => {});
  while (!job.finished_at) {
    showProgress(job.progress.stage, job.progress.fraction);
    job = await (await call(`${path}?inline=false`, { headers: { Prefer: "wait=0.3" } })).json();
  }
  if (job.status !== "succeeded") throw new Error(job.error?.detail ?? "The job was cancelled.");
  showProgress("drawing the report");
  const report = await (await call(`${path}/report`)).blob();
  // A navigation cannot send the API key, so with a key the page opens the copy it fetched.
  location.assign($("#key").value ? URL.createObjectURL(report) : `${path}/report`);
}

$("form").onsubmit = async (event) => {
  event.preventDefault();
  $("#problem").textContent = "";
  $("#start").disabled = true;
  $("#working").hidden = false;
  try {
    await cluster();
  } catch (error) {
    $("#problem").textContent = error.message;
  }
  $("#start").disabled = false;
  $("#working").hidden = $("#cancel").hidden = true;
};
$("#task").onchange = () => ($("#k-field").hidden = !takesK.get($("#task").value));
document.ondragover = (event) => {
  event.preventDefault();
  $("#drop").classList.add("over");
};
document.ondragleave = () => $("#drop").classList.remove("over");
document.ondrop = (event) => {
  event.preventDefault();
  $("#drop").classList.remove("over");
  $("#file").files = event.dataTransfer.files;
};
await loadTasks();
