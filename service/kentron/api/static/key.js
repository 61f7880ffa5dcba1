// The API key. It lasts as long as the tab, unless the user asks to have it remembered.

const ITEM = "kentron.key";
const $ = (id) => document.getElementById(id);

export const apiKey = sessionStorage.getItem(ITEM) ?? localStorage.getItem(ITEM);

export function askForKey() {
  $("key-error").textContent = apiKey ? "The server did not accept that key." : "";
  if (!$("key-dialog").open) $("key-dialog").showModal();
}

export function setUpKeyDialog() {
  $("change-key").hidden = apiKey === null;
  $("change-key").onclick = () => $("key-dialog").showModal();
  $("key-dialog").onclose = () => ($("change-key").hidden = false);
  $("key-dialog").onsubmit = (event) => {
    event.preventDefault();
    if (apiKey) sessionStorage.clear(); // the draft belongs to the earlier key's tenant
    localStorage.removeItem(ITEM);
    const storage = $("remember-key").checked ? localStorage : sessionStorage;
    if ($("key").value.trim()) storage.setItem(ITEM, $("key").value.trim());
    location.reload();
  };
}
