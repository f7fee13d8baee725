// What happens around the sending of a form. The pages work without it.

// A refusal is the reply to a form. With the page's own address, a reload shows the page and sends nothing again.
if (document.body.dataset.address) history.replaceState(null, "", document.body.dataset.address + location.hash);

// A replay can take a while: show that it has started, and send the form once. Stopping the request ends the wait.
window.navigation?.addEventListener("navigate", (event) => {
  if (!event.formData) return;
  document.body.ariaBusy = "true";
  event.signal.addEventListener("abort", () => (document.body.ariaBusy = null));
});
window.addEventListener("pageshow", () => (document.body.ariaBusy = null));
document.addEventListener("submit", (event) => {
  if (document.body.ariaBusy) event.preventDefault();
});

document.querySelector("form[action='/sign-out']")?.addEventListener("submit", () => sessionStorage.clear());
