/* Keeps what was typed and attached in each form, until the server says that it is saved.
 *
 * A draft lives in its own tab, and never holds a secret. Signing out ends it. It comes back after Back, a reload, a sign-in or a reply
 * that never came, but not when the page is opened afresh. Its `once` tells the server a repeat from a new request.
 * A form is sent "draft:restoring" first, to add the rows that the draft needs. Cancelling that takes the job over.
 */
(() => {
  const { body } = document;
  const all = (selector, root = document) => [...root.querySelectorAll(selector)];
  const PREFIX = `draft ${body.dataset.user} `;
  const NOT_KEPT = ["csrfmiddlewaretoken", "acting_for", "once"];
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
    const twins = all("form[method=post]").filter((each) => each.getAttribute("action") === form.getAttribute("action"));
    return `${PREFIX}${body.dataset.organization} ${action.pathname}${action.search} ${twins.indexOf(form)}`;
  }
  const controls = (form) => [...form.elements].filter((each) => each.name && !NOT_KEPT.includes(each.name) && each.matches("input, select, textarea"));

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

  // Keeping and forgetting

  function keep(form, more = {}) {
    const random = [...crypto.getRandomValues(new Uint32Array(4))].join("");
    const entries = controls(form)
      .filter((each) => each.type !== "file" && !isSecret(each) && (each.checked || !["checkbox", "radio"].includes(each.type)))
      .map((each) => [each.name, each.value]);
    const draft = { once: `${Date.now()}-${random}`, ...read(keyOf(form)), entries, ...more };
    write(keyOf(form), draft);
    return draft;
  }

  function forget(key) {
    const { once, hasFiles } = read(key);
    sessionStorage.removeItem(key);
    if (hasFiles) store((kept) => kept.delete(once));
  }

  function forgetSaved() {
    const saved = document.cookie.match(/(?:^|; )saved=(\w+)/)?.[1];
    for (const key of drafts()) if (!key.startsWith(PREFIX) || (saved && read(key).once.endsWith(saved))) forget(key);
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

  body.addEventListener("input", ({ target }) => isKept(target.closest("form")) && keep(target.closest("form"), { isTyped: true }));
  body.addEventListener("change", ({ target }) => {
    if (target.type !== "file" || !isKept(target.form)) return;
    const before = target.multiple ? (attached.get(keep(target.form).once) ?? []) : [];
    const added = [...target.files].filter((file) => !before.some((each) => ["name", "size", "lastModified"].every((trait) => each[trait] === file[trait])));
    attach(target, [...before, ...added]);
  });
  body.addEventListener("submit", ({ target: form }) => {
    if (!isKept(form)) return;
    const { once } = keep(form, { isOwed: true });
    form.querySelector("[name=once]")?.remove();
    if (read(keyOf(form)).isTyped || form.matches("[data-redraws]")) form.append(Object.assign(document.createElement("input"), { type: "hidden", name: "once", value: once }));
    else if (!read(keyOf(form)).hasFiles) forget(keyOf(form));
  }, true);
  body.addEventListener("htmx:beforeOnLoad", ({ target, detail: { xhr } }) => {
    forgetSaved();
    // The playground's draft stays until its call is on the page, since its key is what finds that call.
    const isShown = target.matches("form[data-redraws]") && xhr.status === 200 && new URL(xhr.responseURL).href !== target.action;
    if (isShown && read(keyOf(target))) forget(keyOf(target));
  });

  // Restoring

  function fill(form, entries) {
    const left = [...entries];
    for (const control of controls(form)) {
      if (["password", "file"].includes(control.type)) continue;
      const isTick = ["checkbox", "radio"].includes(control.type);
      const index = left.findIndex(([name, value]) => name === control.name && (!isTick || value === control.value));
      const before = isTick ? control.checked : control.value;
      if (isTick) control.checked = index >= 0;
      else if (index >= 0) control.value = left[index][1];
      if (index >= 0) left.splice(index, 1);
      if (before === (isTick ? control.checked : control.value)) continue;
      control.closest("details")?.setAttribute("open", "");
      control.dispatchEvent(new Event("change", { bubbles: true }));
    }
  }

  function offerToDiscard(form) {
    const secrets = controls(form).some(isSecret) ? " Secrets are never kept, so type any again." : "";
    const note = Object.assign(document.createElement("p"), { className: "meta row", textContent: `What you had typed is back, and is not saved yet.${secrets}` });
    const button = Object.assign(document.createElement("button"), { type: "button", className: "button small quiet", textContent: "Discard it" });
    button.onclick = () => {
      forget(keyOf(form));
      location.replace(location.pathname + location.search);
    };
    note.append(button);
    form.prepend(note);
  }

  async function restoreFiles(form, { once, hasFiles }) {
    const input = form.querySelector("[type=file]");
    if (!input || !hasFiles) return;
    if (!attached.has(once)) attached.set(once, (await store((kept) => kept.get(once))) ?? []);
    showFiles(input, attached.get(once));
  }

  const hasAnswer = (form) => form.parentElement.querySelector(".error-summary, [name=accepted]");

  async function restore(form, arrival) {
    const draft = read(keyOf(form));
    if (!draft) return;
    // A reload is how someone asks for the saved version of what they were editing.
    // A form whose own page leads off to others keeps what was typed until its writer is back.
    const isAwaited = form.matches("[data-awaits-return]") && draft.isTyped;
    const isWanted = draft.isOwed || isAwaited || arrival === "back_forward" || (arrival === "reload" && (!form.elements.fingerprint || form.matches("[data-adds]")));
    if (!isWanted) return forget(keyOf(form));
    await restoreFiles(form, draft);
    if (!hasAnswer(form) && form.dispatchEvent(new CustomEvent("draft:restoring", { detail: draft.entries, bubbles: true, cancelable: true }))) {
      fill(form, draft.entries);
      form.dispatchEvent(new Event("input", { bubbles: true }));
      offerToDiscard(form);
    }
    write(keyOf(form), { ...draft, isOwed: false });
  }

  forgetSaved();
  addEventListener("DOMContentLoaded", () => {
    for (const form of all("form").filter(isKept)) restore(form, performance.getEntriesByType("navigation")[0]?.type);
  });
  // A form that the server has drawn again has its text, but a file can only come from here.
  body.addEventListener("htmx:afterSwap", ({ target, detail }) => {
    if (detail.requestConfig?.verb !== "post") return;
    for (const form of [target.closest("form"), ...all("form", target)].filter(isKept)) {
      if (read(keyOf(form))) restoreFiles(form, keep(form, { isOwed: false }));
    }
  });
})();
