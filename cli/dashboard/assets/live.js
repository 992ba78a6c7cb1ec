// Fetches the page again and swaps in the sections that have changed. The server has escaped all text.
"use strict";

const shown = new Map([...document.querySelectorAll("main > section")].map((section) => [section.id, section.outerHTML]));
let pressing = false;
addEventListener("pointerdown", () => (pressing = true));
for (const end of ["pointerup", "pointercancel"]) addEventListener(end, () => (pressing = false));

function swap(fresh) {
  const old = document.getElementById(fresh.id);
  const selection = getSelection();
  // A section that changed under a press would lose the click, or give it to another commit.
  if (!old || shown.get(fresh.id) === fresh.outerHTML || pressing) return;
  if (!selection.isCollapsed && old.contains(selection.anchorNode)) return;
  shown.set(fresh.id, fresh.outerHTML);
  const opened = [...old.querySelectorAll("details[open]")].map((details) => details.id);
  const focused = old.contains(document.activeElement) && document.activeElement.closest("[id]").id;
  old.replaceWith(fresh);
  for (const id of opened) document.getElementById(id)?.setAttribute("open", "");
  const again = focused && document.getElementById(focused);
  if (again) (again.matches("details") ? again.firstElementChild : again).focus({ preventScroll: true });
}

async function update() {
  const offline = document.getElementById("offline");
  try {
    if (!document.hidden) {
      const reply = await fetch(location.pathname);
      if (!reply.ok) throw new Error(reply.status);
      const page = new DOMParser().parseFromString(await reply.text(), "text/html");
      [...page.querySelectorAll("main > section")].forEach(swap);
      offline.textContent = "";
    }
  } catch {
    offline.textContent = "Not connected; this may be out of date.";
  }
  setTimeout(update, 1000);
}

setTimeout(update, 1000);
