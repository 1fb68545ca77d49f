/* Keeps what was typed and attached in each form, until the server says that it is saved.
 *
 * A draft belongs to one form as it was drawn: its data-draft, or else its address and the fingerprint of what it edits.
 * It lives in its own tab for an hour, holds only what was changed, and never a secret. Signing out ends it.
 * It comes back after Back, a reload, a sign-in or a reply that never came. On a page that is opened afresh, it comes back
 * only in a form with data-awaits-return. Its `once` tells the server a repeat from a new request.
 * A form is sent "draft:restoring" first, to add the rows that the draft needs. Cancelling that takes the job over.
 */
(() => {
  const { body } = document;
  const all = (selector, root = document) => [...root.querySelectorAll(selector)];
  const PREFIX = `draft ${body.dataset.user} `;
  const NOT_KEPT = ["csrfmiddlewaretoken", "acting_for", "once"];
  const oldest = () => Date.now() - 3600000;
  const drafts = () => Object.keys(sessionStorage).filter((key) => key.startsWith("draft "));
  const read = (key) => JSON.parse(sessionStorage.getItem(key));
  function write(key, draft) {
    try {
      sessionStorage.setItem(key, JSON.stringify(draft));
    } catch {
      // It is over the browser's quota. The form itself still has everything.
    }
  }

  if (!body.dataset.user) {
    for (const key of drafts()) write(key, { ...read(key), isOwed: true });
    return;
  }

  const isKept = (form) => form?.getAttribute("method") === "post" && !location.pathname.startsWith("/accounts/");
  function keyOf(form) {
    const action = new URL(form.getAttribute("action") ?? "", location.href);
    action.searchParams.delete("as");
    return `${PREFIX}${body.dataset.organization} ${form.dataset.draft ?? `${action.pathname}${action.search} ${form.elements.fingerprint?.value}`}`;
  }
  const controls = (form) => [...form.elements].filter((each) => each.name && !NOT_KEPT.includes(each.name) && each.matches("input:not([type=file]), select, textarea"));
  const isTick = (control) => ["checkbox", "radio"].includes(control.type);
  const asDrawn = (control) => (control.options ? (control.querySelector("[selected]") ?? control.options[0])?.value : control.defaultValue);
  const isChanged = (control) => (isTick(control) ? control.checked !== control.defaultChecked : control.value !== asDrawn(control));

  // The server marks each field that is meant for a secret. A URL in any field can carry a key or a password too.
  const isSecret = (control) => control.type === "password" || "secret" in control.dataset || /:\/\/\S*[?@]/.test(control.matches("input") ? control.value : "");

  // Files. IndexedDB carries them over a reload, and this map over a redraw.

  const attached = new Map();
  function store(work) {
    return new Promise((resolve) => {
      const opening = indexedDB.open("drafts");
      opening.onupgradeneeded = () => opening.result.createObjectStore("files");
      opening.onerror = () => resolve();
      opening.onsuccess = () => {
        const request = work(opening.result.transaction("files", "readwrite").objectStore("files"));
        request.onsuccess = request.onerror = () => resolve(request.result);
        opening.result.close();
      };
    });
  }

  function showFiles(input, files) {
    const holder = new DataTransfer();
    for (const file of files) holder.items.add(file);
    input.files = holder.files;
    if (files.length) input.closest("details")?.setAttribute("open", "");
    if (!input.multiple) return;
    if (!input.form.querySelector("[data-attached]")) input.insertAdjacentHTML("afterend", '<ul class="row attached" aria-label="Attached" data-attached></ul>');
    input.form.querySelector("[data-attached]").replaceChildren(...files.map((file) => {
      const row = document.createElement("li");
      const button = Object.assign(document.createElement("button"), { type: "button", className: "button small", textContent: `${file.name} ×`, ariaLabel: `Remove ${file.name}` });
      button.onclick = () => {
        attach(input, files.filter((each) => each !== file));
        input.focus();
      };
      row.append(button);
      return row;
    }));
  }

  function attach(input, files) {
    const { once } = keep(input.form, { hasFiles: true });
    attached.set(once, files);
    showFiles(input, files);
    store((kept) => kept.put(files, once));
    store((kept) => kept.delete(IDBKeyRange.upperBound(String(Date.now() - 86400000)))); // Left by tabs that were closed.
  }

  // Keeping and forgetting. Inside data-kept-whole, rows can come and go, so even what is unchanged is kept.

  function keep(form, more = {}) {
    const earlier = read(keyOf(form)), open = controls(form).filter((each) => !isSecret(each));
    const changed = open.filter((each) => each.closest("[data-kept-whole]") || earlier?.names.includes(each.name) || isChanged(each));
    const names = [...new Set(changed.map((each) => each.name))];
    const entries = open.filter((each) => names.includes(each.name) && (each.checked || !isTick(each))).map((each) => [each.name, each.value]);
    const once = form.elements.once?.value ?? `${Date.now()}-${crypto.getRandomValues(new Uint32Array(4)).join("")}`;
    const draft = { once, ...earlier, names, entries, at: Date.now(), ...more };
    write(keyOf(form), draft);
    return draft;
  }

  function forget(key) {
    const draft = read(key);
    sessionStorage.removeItem(key);
    if (draft?.hasFiles) store((kept) => kept.delete(draft.once));
  }

  function forgetOver() {
    const saved = document.cookie.match(/(?:^|; )saved=(\w+)/)?.[1];
    for (const key of drafts()) if (!key.startsWith(PREFIX) || !(read(key).at > oldest()) || (saved && read(key).once.endsWith(saved))) forget(key);
    if (saved) document.cookie = "saved=; path=/; max-age=0";
  }

  const signOuts = new BroadcastChannel("sign-outs"); // Each tab has drafts of its own.
  function forgetAll() {
    for (const key of drafts()) sessionStorage.removeItem(key);
    return store((kept) => kept.clear());
  }
  signOuts.onmessage = () => {
    for (const control of all("form").flatMap(controls).filter(isSecret)) control.value = "";
    forgetAll();
  };
  body.addEventListener("submit", (event) => {
    if (event.target.getAttribute("action") !== "/accounts/logout/") return;
    event.preventDefault();
    signOuts.postMessage("");
    forgetAll().finally(() => event.target.submit());
  });

  body.addEventListener("input", ({ target }) => isKept(target.closest("form")) && keep(target.closest("form")));
  body.addEventListener("change", ({ target }) => {
    if (target.type !== "file" || !isKept(target.form)) return;
    const before = target.multiple ? (attached.get(keep(target.form).once) ?? []) : [];
    const added = [...target.files].filter((file) => !before.some((each) => ["name", "size", "lastModified"].every((trait) => each[trait] === file[trait])));
    attach(target, [...before, ...added]);
  });
  body.addEventListener("submit", ({ target: form }) => {
    if (!isKept(form) || !(read(keyOf(form)) || form.matches("[data-redraws]"))) return;
    const { once } = keep(form, { isOwed: true });
    form.querySelector("[name=once]")?.remove();
    form.append(Object.assign(document.createElement("input"), { type: "hidden", name: "once", value: once }));
  }, true);
  body.addEventListener("htmx:beforeOnLoad", ({ target, detail: { xhr } }) => {
    forgetOver();
    // The playground's draft stays until its call is on the page, since its key is what finds that call.
    if (target.matches("form") && xhr.getResponseHeader("Call-Is-Shown")) forget(keyOf(target));
  });

  // Restoring

  function fill(form, { names, entries }) {
    const left = [...entries];
    for (const control of controls(form).filter((each) => names.includes(each.name))) {
      const index = left.findIndex(([name, value]) => name === control.name && (!isTick(control) || value === control.value));
      if (isTick(control)) control.checked = index >= 0;
      else if (index >= 0) control.value = left[index][1];
      if (index >= 0) left.splice(index, 1);
      if (!isChanged(control)) continue;
      control.closest("details")?.setAttribute("open", "");
      control.dispatchEvent(new Event("change", { bubbles: true }));
    }
    form.dispatchEvent(new Event("input", { bubbles: true }));
  }

  function offerToDiscard(form) {
    const note = document.getElementById("draft-is-back").content.firstElementChild.cloneNode(true);
    note.querySelector("span").hidden = !controls(form).some(isSecret);
    note.querySelector("button").onclick = () => {
      forget(keyOf(form));
      location.replace(location.pathname + location.search);
    };
    form.prepend(note);
  }

  async function restoreFiles(form, { once, hasFiles }) {
    const input = form.querySelector("[type=file]");
    if (!input || !hasFiles) return;
    if (!attached.has(once)) attached.set(once, (await store((kept) => kept.get(once))) ?? []);
    showFiles(input, attached.get(once));
  }

  async function restore(form) {
    const draft = read(keyOf(form)), isAfresh = performance.getEntriesByType("navigation")[0]?.type === "navigate";
    if (!draft) return;
    if (isAfresh && !draft.isOwed && !form.matches("[data-awaits-return]")) return forget(keyOf(form));
    await restoreFiles(form, draft);
    const hasAnswer = form.parentElement.querySelector(".error-summary, [name=accepted]");
    if (!hasAnswer && form.dispatchEvent(new CustomEvent("draft:restoring", { detail: draft, bubbles: true, cancelable: true }))) {
      fill(form, draft);
      offerToDiscard(form);
    }
    write(keyOf(form), { ...draft, isOwed: false });
  }

  forgetOver();
  addEventListener("DOMContentLoaded", () => all("form").filter(isKept).forEach(restore));
  // A form that the server has drawn again has its text, but a file can only come from here.
  body.addEventListener("htmx:afterSwap", ({ target, detail }) => {
    if (detail.requestConfig?.verb !== "post") return;
    for (const form of [target.closest("form"), ...all("form", target)].filter(isKept)) {
      if (read(keyOf(form))) restoreFiles(form, keep(form, { isOwed: false }));
      if (read(keyOf(form)) && form.matches("[data-restored]")) offerToDiscard(form);
      form.removeAttribute("data-restored");
    }
  });
})();
