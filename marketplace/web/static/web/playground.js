/* The playground's streamed text, its scrolling and its message box. */
(() => {
  const { body } = document;
  const one = (selector) => document.querySelector(selector);
  const all = (selector) => [...document.querySelectorAll(selector)];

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
  body.addEventListener("change", ({ target }) => {
    if (target.matches(".attach input")) one("#attached").textContent = [...target.files].map((file) => file.name).join(", ");
  });
})();
