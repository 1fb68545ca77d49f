/* The playground's streamed text, its scrolling and its message box. */
(() => {
  const { body } = document;
  const one = (selector) => document.querySelector(selector);
  const all = (selector) => [...document.querySelectorAll(selector)];

  // Beside the editor it is only the conversation, and a link that leads elsewhere takes the whole window.
  if (window !== top) {
    document.documentElement.classList.add("framed");
    body.addEventListener("click", ({ target }) => {
      const link = target.closest("a[href]");
      if (link && link.pathname !== location.pathname && !link.target) link.target = "_top";
    });
  }

  // Streamed text. It can come before its turn is drawn, and outlives each redraw, so it is kept here by call.

  const streams = new Map();
  const streamOf = (id) => streams.get(id) ?? streams.set(id, { texts: new Map(), progress: "" }).get(id);

  function drawStreams() {
    const posted = all("[data-posted]").map((post) => post.dataset.posted.trim());
    for (const place of all("[data-stream]")) {
      const { texts, progress } = streamOf(place.dataset.stream);
      place.textContent = [...texts.values()].filter((text) => !posted.includes(text.trim())).join("\n");
      place.hidden = !place.textContent;
      one(`[data-progress="${place.dataset.stream}"]`).textContent = progress;
    }
  }

  body.addEventListener("live:call.chunk", ({ detail }) => {
    const { texts } = streamOf(detail.call_id);
    const before = detail.append ? (texts.get(detail.artifact) ?? "… ") : "";
    texts.set(detail.artifact, before + detail.parts.map((part) => part.text ?? "").join(""));
    following(drawStreams);
  });
  body.addEventListener("live:call.progress", ({ detail }) => {
    streamOf(detail.call_id).progress = detail.text;
    drawStreams();
  });
  body.addEventListener("live:call.updated", ({ detail }) => detail.call.finished_at && streams.delete(detail.call.id));

  // A hosted agent's own steps change no call, so the socket says nothing of them.
  setInterval(() => one("[data-poll]") && !document.hidden && htmx.trigger("#thread", "calls:changed"), 2000);

  // Scrolling follows the end of the thread, unless the reader has gone up or is busy with a question.

  const ROOM_FOR_A_FORM = 160;
  function overhang() {
    const dock = parseFloat(getComputedStyle(one("main")).paddingBottom);
    const below = (one(".docked-composer")?.offsetHeight ?? ROOM_FOR_A_FORM) + dock;
    return one("#thread").getBoundingClientRect().bottom + below - innerHeight;
  }
  const isAtEnd = () => !one("#thread") || overhang() < 80;

  function toEnd() {
    if (!one("#thread")) return;
    // A question is read from its top, even if its buttons are then below the fold.
    const question = one(".turn:last-of-type .question:has(form)")?.getBoundingClientRect().top ?? Infinity;
    scrollBy(0, Math.max(0, Math.min(overhang(), question - 16)));
    const last = one(".turn:last-of-type");
    if (one("[data-result]") && last.getBoundingClientRect().bottom < 80) last.scrollIntoView({ block: "end" });
  }

  function following(change) {
    const follow = isAtEnd();
    change();
    if (follow) toEnd();
  }

  let follow;
  body.addEventListener("htmx:beforeSwap", ({ detail }) => {
    if (detail.target.id === "thread") follow = isAtEnd() && !document.activeElement.closest("[hx-preserve] form");
  });
  body.addEventListener("htmx:afterSwap", ({ target }) => {
    drawStreams();
    if (target.id === "playground" || (target.id === "thread" && follow)) toEnd();
  });
  history.scrollRestoration = "manual";
  toEnd();

  // The message box

  body.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing || !event.target.matches(".message-box textarea")) return;
    event.preventDefault();
    event.target.form.requestSubmit();
  });

  // A suggested prompt is sent at once. If there is a draft, it joins that and waits.
  body.addEventListener("click", ({ target, detail: clicks }) => {
    const prompt = target.dataset.starter;
    if (prompt === undefined || clicks > 1) return;
    const box = one(".message-box textarea");
    const isDraft = box.value.trim() || box.form.elements.uploads?.files.length;
    box.value = [box.value, prompt].filter((text) => text.trim()).join("\n");
    box.dispatchEvent(new Event("input", { bubbles: true }));
    if (isDraft) box.focus();
    else box.form.requestSubmit();
  });

  // The server draws the form again to add a row, or to change a shape. If the form has already made its call,
  // the server answers with that call instead, which is how a page that was reloaded during Send finds it.
  //
  // Nothing is lost to a request in flight. What is typed during a redraw is carried over. During Send, a capability's
  // form takes no input, and the message box is empty for the next message.

  let inFlight;
  const controlsOf = (form) => [...form.querySelectorAll("[id][name]:not([type=file], [type=hidden])")];
  const inFront = (first, second) => [first, second].filter(Boolean).join("\n");
  function setValue(control, value) {
    Object.assign(control, { value }).dispatchEvent(new Event("input", { bubbles: true }));
  }

  body.addEventListener("htmx:beforeSend", ({ target: form, detail }) => {
    if (!form.matches("[data-redraws]")) return;
    const box = form.querySelector(".message-box textarea"), isSend = !detail.requestConfig.formData.has("redraw");
    const message = box?.value, focused = document.activeElement;
    if (box) box.value = "";
    form.inert = !box && (isSend || detail.requestConfig.formData.get("redraw") === "restore");
    form.querySelector(".attach")?.toggleAttribute("inert", true);
    const request = (inFlight = { focused, values: new Map(controlsOf(form).map((each) => [each.id, each.value])) });
    detail.xhr.addEventListener("loadend", () => {
      if (!form.isConnected || inFlight !== request) return;
      // The form was not replaced, so nothing came of the request.
      form.inert = false;
      form.querySelector(".attach")?.removeAttribute("inert");
      if (box) box.value = inFront(message, box.value);
      else if (document.activeElement === body) focused.focus();
    });
  });

  body.addEventListener("htmx:beforeSwap", ({ detail }) => {
    const form = detail.requestConfig?.elt, { id, selectionStart, selectionEnd } = document.activeElement;
    if (!form?.matches("[data-redraws]") || !detail.shouldSwap) return;
    const typed = controlsOf(form).filter((each) => each.validity.badInput || inFlight.values.get(each.id) !== each.value);
    const hasMoved = document.activeElement !== inFlight.focused || typed.includes(inFlight.focused);
    Object.assign(inFlight, { typed, place: hasMoved && id && { id, selectionStart, selectionEnd } });
  });

  function carryOver({ typed, place }) {
    for (const old of typed) {
      const control = document.getElementById(old.id);
      if (old.validity.badInput) control?.replaceWith(old); // A script cannot read a date that is half typed.
      else if (control) setValue(control, control.closest(".message-box") ? inFront(control.value, old.value) : old.value);
    }
    const control = place && document.getElementById(place.id);
    if (control) control.focus();
    if (control && place.selectionStart != null && !control.closest(".message-box")) control.setSelectionRange(place.selectionStart, place.selectionEnd);
  }

  // A quote is for the arguments as they were. The server quotes again if they have changed.
  body.addEventListener("input", ({ target }) => {
    if (!target.name?.startsWith("arg") || !one("[data-quoted]")) return;
    one("[data-quoted]").remove();
    one("#send").textContent = "Get a quote";
  });

  // The second click of a double click finds the call already on its way.
  body.addEventListener("click", (event) => event.detail > 1 && event.target.matches("#send") && event.preventDefault());

  // Once the question is closed, a complaint that the draft does not answer it is out of date.
  body.addEventListener("live:question.closed", () => one(".docked-composer .error-summary")?.remove());
  body.addEventListener("htmx:afterSettle", ({ target }) => {
    if (target.id === "thread" && document.activeElement === body && hasAnswered) one(".message-box textarea")?.focus({ preventScroll: true });
    if (target.id === "thread" && !one(".question form")) hasAnswered = false;
  });
  let hasAnswered = false;
  body.addEventListener("submit", ({ target }) => (hasAnswered = Boolean(target.closest(".question"))));

  function redraw(form, what) {
    const marker = Object.assign(document.createElement("input"), { type: "hidden", name: "redraw", value: what });
    form.append(marker);
    form.requestSubmit();
    marker.remove();
  }
  body.addEventListener("click", ({ target }) => {
    const button = target.closest("button[data-redraw]"), form = button?.form;
    // A row goes at once, so that a Send which overtakes the redraw lacks it too.
    if (button?.dataset.redraw.startsWith("remove")) button.closest(".argument-row").remove();
    if (button) redraw(form, button.dataset.redraw);
  });
  body.addEventListener("change", ({ target }) => target.matches("select[data-redraw]") && redraw(target.form, target.dataset.redraw));
  body.addEventListener("draft:restoring", (event) => {
    const { target: form, detail: draft } = event;
    if (!form.matches("[data-redraws]") || (form.querySelector(".message-box") && !draft.isOwed)) return;
    event.preventDefault();
    const kept = draft.entries.map(([name, value]) => Object.assign(document.createElement("input"), { type: "hidden", name, value }));
    const drawn = [...form.elements].filter((each) => each.name && each.type !== "file" && each.name !== "csrfmiddlewaretoken");
    for (const control of drawn) control.disabled = true;
    form.append(...kept);
    redraw(form, "restore");
    for (const input of kept) input.remove();
    for (const control of drawn) control.disabled = false;
  });

  const FOCUS = { control: "textarea, input:not([type=hidden]), select", way: ":scope > .way > select", add: ":scope > .stack > :last-child > button" };
  body.addEventListener("htmx:afterSwap", () => {
    const part = one("[data-focus-within]");
    part?.querySelector(FOCUS[part.dataset.focusWithin])?.focus();
    part?.removeAttribute("data-focus-within");
    const result = one("[data-result]");
    result?.focus({ preventScroll: true });
    result?.removeAttribute("data-result");
    if (!inFlight?.typed) return;
    carryOver(inFlight);
    inFlight = null;
  });
})();
