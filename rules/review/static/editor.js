// The editor is a textarea over a numbered copy of its lines. This keeps the copy in step, and goes to a mistake.

const editor = document.querySelector(".editor textarea");
const numberedLines = document.querySelector(".editor ol");

function copyLines() {
  const items = editor.value.split("\n").map((line) => Object.assign(document.createElement("li"), { textContent: line }));
  numberedLines.replaceChildren(...items);
  document.querySelector("#unsaved").hidden = editor.value === editor.dataset.saved;
}

function showCaret() {
  const lines = editor.value.slice(0, editor.selectionStart).split("\n");
  document.querySelector("#caret").textContent = `Line ${lines.length}, column ${[...lines.at(-1)].length + 1}`;
}

function goTo(mark) {
  const line = mark.parentElement;
  const above = [...numberedLines.children].slice(0, [...numberedLines.children].indexOf(line));
  const offset = above.map((item) => `${item.textContent}\n`).join("").length + (mark.previousSibling?.length ?? 0);
  editor.focus({ preventScroll: true });
  editor.setSelectionRange(offset, offset);
  mark.scrollIntoView({ block: "center" });
}

if (editor) {
  const mark = numberedLines.querySelector("mark");
  if (mark) goTo(mark);
  else copyLines();
  editor.addEventListener("input", copyLines);
  editor.addEventListener("selectionchange", showCaret);
}
