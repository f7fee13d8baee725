// Keyboard shortcuts. The pages work without them. A key only focuses a decision's button: Enter presses it.

function move(by) {
  const items = [...document.querySelectorAll("[data-item]")];
  const at = items.indexOf(document.activeElement.closest("[data-item]"));
  const item = items[Math.min(Math.max(at + by, 0), items.length - 1)];
  item?.focus({ preventScroll: true });
  item?.scrollIntoView({ block: "nearest" });
}

function targetOf(key) {
  const item = document.activeElement.closest("[data-item]");
  return [...document.querySelectorAll("[data-key]")].find(
    (each) => each.dataset.key === key && [null, item].includes(each.closest("[data-item]")),
  );
}

function activate(target) {
  const field = target.matches("summary") && target.parentElement.querySelector("textarea, input:not([type=hidden])");
  if (field) {
    target.parentElement.open = true;
    field.focus();
  } else if (target.matches("button:not([data-at-once])")) {
    target.focus();
  } else {
    target.click();
  }
}

document.addEventListener("keydown", (event) => {
  if (event.target.matches("input, textarea")) {
    if (event.key === "Escape") event.target.closest("details")?.querySelector("summary").focus();
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) event.target.form.requestSubmit();
    return;
  }
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const by = { j: 1, k: -1 }[event.key];
  const target = targetOf(event.key);
  if (by) move(by);
  else if (target) activate(target);
  else return;
  event.preventDefault();
});

document.addEventListener("submit", (event) => {
  const edit = document.querySelector("textarea");
  const unsaved = edit && edit.form !== event.target && edit.value !== edit.defaultValue;
  if (unsaved && !confirm("Your edit is not saved. Discard it, and go on with the proposal as it was?")) {
    return event.preventDefault();
  }
  // A replay can take a while: show that it has started, and send the form once.
  if (document.body.ariaBusy) event.preventDefault();
  document.body.ariaBusy = "true";
});
window.addEventListener("pageshow", () => (document.body.ariaBusy = null));
