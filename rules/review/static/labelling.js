// The labelling page's additions to keys.js. The page works without them.

function endsBelowWindow() {
  const action = document.activeElement.closest(".action") ?? [...document.querySelectorAll(".action")].at(-1);
  return action?.querySelector("pre").getBoundingClientRect().bottom > innerHeight;
}

addEventListener(
  "keydown",
  (event) => {
    // A key that is held down would label groups that nobody has seen.
    if (event.repeat && "ftu".includes(event.key)) event.stopPropagation();
    // A selected action whose repeats have different labels has no buttons. The key must not reach its group's.
    const selected = document.activeElement.closest(".action");
    const isOneOfSeveral = selected && document.querySelectorAll(".action").length > 1;
    if (isOneOfSeveral && !selected.querySelector(".apart") && "ft".includes(event.key)) event.stopPropagation();
    // Nothing is called routine before its end has been in view: until then the key scrolls.
    if (event.key === "f" && !event.ctrlKey && !event.metaKey && endsBelowWindow()) {
      event.stopPropagation();
      scrollBy(0, innerHeight * 0.8);
    }
    if (event.key === "Escape") document.activeElement.blur();
  },
  { capture: true },
);

async function followProposing() {
  while (document.querySelector("#proposing[data-running]")) {
    await new Promise((resolve) => setTimeout(resolve, 1000));
    const reply = await fetch("/labelling/proposing").catch(() => null);
    const status = document.querySelector("#proposing");
    if (!reply?.ok) return status.replaceChildren("The server did not answer. Load the page again.");
    status.outerHTML = await reply.text();
  }
}
followProposing();
