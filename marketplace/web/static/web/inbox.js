/* Question cards, wherever they are shown, and the inbox's list of them. */
(() => {
  const { body } = document;
  const on = (name, listener) => body.addEventListener(name, listener);
  const cardOf = (id) => document.getElementById(`question-${id}`);
  const openCards = () => [...document.querySelectorAll(".question:has([data-news])")];

  // What the socket has said: each waiting question's number of stops, and which have closed.
  let waiting = new Map();
  const closed = new Set();

  function refresh(card) {
    const news = card?.querySelector("[data-news]");
    // The reply to the reader's own answer redraws the whole card.
    if (news && !card.querySelector("form.htmx-request")) htmx.trigger(news, "news");
  }

  on("live:snapshot", ({ detail }) => {
    waiting = new Map(detail.questions.map(({ id, path }) => [id, path.length]));
    for (const card of openCards()) {
      // With a role, the snapshot says that the reader's rights changed. What is no longer theirs leaves the list.
      if (detail.role && card.parentElement === list && !waiting.has(card.dataset.question)) card.remove();
      else if (waiting.get(card.dataset.question) !== Number(card.querySelector("[data-news]").dataset.news)) refresh(card);
    }
    fill();
  });
  on("live:question", ({ detail: { type, question } }) => {
    if (type === "question.closed") {
      waiting.delete(question.id);
      closed.add(question.id);
    } else waiting.set(question.id, question.path.length);
    refresh(cardOf(question.id));
    fill();
  });
  // The socket names only questions that wait for the reader, and says nothing of what a card shows of a budget.
  const refreshOthers = () => document.hidden || openCards().filter((card) => !waiting.has(card.dataset.question) || card.querySelector("[data-budget]")).forEach(refresh);
  on("live:chain.updated", refreshOthers);
  on("live:question.closed", refreshOthers);
  setInterval(() => body.dataset.live === "on" && refreshOthers(), 10000);
  // A question can close or move on while its card is on the way.
  const isBehind = (card) => closed.has(card.dataset.question) || waiting.get(card.dataset.question) > Number(card.querySelector("[data-news]").dataset.news);
  on("htmx:afterSettle", ({ target, detail }) => {
    if (detail.requestConfig?.elt.matches("[data-news]")) return;
    for (const card of openCards()) if (target.contains(card) && isBehind(card)) refresh(card);
  });

  // A card that is settled elsewhere keeps its height and what was typed, so nothing slides under a finger.
  on("htmx:oobBeforeSwap", ({ detail: { target, fragment } }) => {
    const card = target.closest(".question");
    if (!target.matches(".question-status") || !fragment.querySelector(".outcome")) return;
    card.style.height = `${card.getBoundingClientRect().height}px`;
    card.classList.add("settled");
    for (const choice of card.querySelectorAll(".option input")) choice.checked = false; // It was never sent.
    card.querySelector("form > fieldset").disabled = true;
    card.querySelector("[data-news]")?.removeAttribute("data-news");
    fill();
  });
  function release(card) {
    card?.style.removeProperty("height");
  }
  on("htmx:afterSwap", ({ target }) => {
    if (!target.matches(".question")) return;
    release(target);
    target.classList.remove("settled");
    // A tall card folds up when it is answered, which would leave the reader further down the list.
    if (!target.querySelector("form") && target.contains(document.activeElement)) target.scrollIntoView({ block: "nearest" });
    fill();
  });

  // The form

  function showRule(form) {
    const rule = form.querySelector(".question-rule");
    if (!rule) return;
    rule.disabled = !form.elements.remember.checked;
    if (!rule.disabled) htmx.trigger(rule.querySelector(".read-back"), "reword");
  }

  function takeUsual(form) {
    for (const box of form.querySelectorAll(".option input")) box.checked = "usual" in box.dataset;
    for (const text of form.querySelectorAll("textarea[data-usual]")) text.value = text.dataset.usual;
    form.elements.remember.checked = true;
    showRule(form);
  }

  on("input", ({ target }) => target.closest(".question form") && showRule(target.closest("form")));
  on("click", ({ target }) => {
    if (target.closest(".question summary")) release(target.closest(".question"));
    if (target.closest("[data-take-usual]")) takeUsual(target.closest("form"));
    const toggle = target.closest(".question [data-unfold]");
    if (toggle) {
      const fold = document.getElementById(toggle.getAttribute("aria-controls"));
      fold.hidden = !fold.hidden;
      toggle.ariaExpanded = String(!fold.hidden);
      fold.querySelector("select").focus();
    }
  });
  on("keydown", (event) => {
    const { key, target, ctrlKey, metaKey } = event;
    if (key !== "Enter" || !target.closest(".question form")) return;
    // Enter must never approve a call on behalf of someone who was editing its rule, or writing why not.
    if (target.matches(".inset :is(input, select), [name=remember]")) event.preventDefault();
    else if ((ctrlKey || metaKey) && !target.closest(".inset")) target.form?.querySelector("[value=answer]")?.click();
  });

  // The inbox's list only ever grows at its end.

  const list = document.getElementById("waiting");
  const more = document.getElementById("more");
  let room = Number(list?.dataset.atOnce);
  let filling = false;

  async function fill() {
    if (!list || filling) return;
    const missing = [...waiting.keys()].filter((id) => !cardOf(id)).sort();
    const isFull = openCards().filter((card) => card.querySelector("form")).length >= room;
    Object.assign(more, { hidden: !(missing.length && isFull), textContent: `Show more (${missing.length})` });
    if (isFull || !missing.length) return;
    filling = true;
    try {
      await htmx.ajax("GET", `/inbox/${missing[0]}/card/`, { source: list, target: list, swap: "beforeend" });
    } catch {
      return; // The next snapshot tries again.
    } finally {
      filling = false;
    }
    if (!cardOf(missing[0])) waiting.delete(missing[0]);
    fill();
  }

  more?.addEventListener("click", () => {
    room += Number(list.dataset.atOnce);
    fill();
  });
})();
