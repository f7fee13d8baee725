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
    (target) => target.dataset.key === key && [null, item].includes(target.closest("[data-item]")),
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

function leave(field) {
  field.blur();
  field.closest("details")?.querySelector("summary").focus();
}

document.addEventListener("keydown", (event) => {
  if (event.target.matches("input, textarea")) {
    if (event.key === "Escape") leave(event.target);
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) event.target.form?.requestSubmit();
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
