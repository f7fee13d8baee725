// Keeps what is typed in a `data-keep` field, for this tab, until it is saved or discarded.
// A field's `data-saved` is the text that the server holds.

const savedText = (field) => field.dataset.saved ?? "";

function keep(field) {
  if (field.value === savedText(field)) sessionStorage.removeItem(field.dataset.keep);
  else sessionStorage.setItem(field.dataset.keep, JSON.stringify({ text: field.value, from: savedText(field) }));
}

function restore(field) {
  const draft = JSON.parse(sessionStorage.getItem(field.dataset.keep));
  if (!draft) return;
  field.value = draft.text;
  field.closest("details")?.setAttribute("open", "");
  field.closest("[data-holds-draft]")?.removeAttribute("hidden");
  if (draft.from !== savedText(field) && draft.text !== savedText(field)) {
    field.form?.querySelector("#overtaken")?.removeAttribute("hidden");
  }
}

sessionStorage.removeItem(document.querySelector("[data-done]").dataset.done);

for (const field of document.querySelectorAll("[data-keep]")) {
  const wasSentBack = field.defaultValue !== savedText(field);
  if (wasSentBack) keep(field);
  else restore(field);
  field.addEventListener("input", () => keep(field));
}

for (const link of document.querySelectorAll("[data-discard]")) {
  link.addEventListener("click", () => sessionStorage.removeItem(link.dataset.discard));
}

for (const form of document.querySelectorAll("form[data-closes]")) {
  form.addEventListener("submit", (event) => {
    const edit = document.querySelector(".editor textarea");
    if (!edit || edit.value === savedText(edit)) return;
    if (!confirm("Your edit is not saved. Go on with the proposal as it was?")) event.preventDefault();
  });
}
