/* An agent's pages: the tab strip on a phone, the capability toggles, and lists that can be searched. */
(() => {
  const tab = document.querySelector(".agent-tabs [aria-current]");
  if (tab) tab.parentElement.scrollLeft = tab.offsetLeft + (tab.offsetWidth - innerWidth) / 2;

  // What can't be undone always needs approval for outside callers.
  function guard(row) {
    const [effect, approval] = row.querySelectorAll("select");
    if (!effect) return;
    const never = approval.querySelector('[value="never"]');
    never.disabled = effect.value === "irreversible";
    if (never.disabled && never.selected) approval.value = "outsiders";
  }

  for (const row of document.querySelectorAll(".toggle-row")) {
    guard(row);
    row.addEventListener("change", () => guard(row));
  }

  // A chosen file's text goes into its field, so that it is still there when the form comes back.
  document.addEventListener("change", async (event) => {
    const { dataset, files } = event.target;
    if (!dataset.fills) return;
    event.stopPropagation();
    const field = document.getElementById(dataset.fills);
    if (files[0]) field.value = await files[0].text();
    field.dispatchEvent(new Event("input", { bubbles: true }));
  }, true);

  // An upload that is too large is not sent at all, and its largest file is named.
  document.addEventListener("htmx:beforeRequest", (event) => {
    const input = event.target.querySelector("[data-most-bytes]");
    const files = [...(input?.files ?? [])].sort((a, b) => b.size - a.size);
    if (!input || files.reduce((sum, file) => sum + file.size, 0) <= input.dataset.mostBytes) return;
    event.preventDefault();
    const textContent = `That is too much at once, so nothing was sent. The largest is ${files[0].name}, at ${(files[0].size / 2 ** 20).toFixed(1)} MiB.`;
    document.getElementById("toasts").replaceChildren(Object.assign(document.createElement("p"), { className: "banner red", textContent }));
  });

  // A long list that can be searched, and whose shown rows can be ticked together.
  const box = (row) => row.querySelector("input[type=checkbox]");
  const TESTS = {
    text: (row, { value }) => value.toLowerCase().split(/\s+/).every((word) => row.dataset.text.toLowerCase().includes(word)),
    method: (row, { value }) => !value || row.dataset.method === value,
    tags: (row, { value }) => !value || row.dataset.tags.split("\n").includes(value),
    ticked: (row, { checked }) => !checked || box(row).checked,
  };

  function redraw(list, { refilters }) {
    const rows = [...list.querySelectorAll("[data-row]")];
    const filters = [...list.querySelectorAll("[data-filter]")];
    if (refilters) for (const row of rows) row.hidden = !filters.every((each) => TESTS[each.dataset.filter](row, each));
    const [shown, ticked] = [(row) => !row.hidden, (row) => box(row)?.checked].map((test) => rows.filter(test).length);
    for (const count of list.querySelectorAll("[data-count]")) count.textContent = `${shown} of ${rows.length} shown, ${ticked} ${count.dataset.count}`;
  }

  const redrawAll = () => document.querySelectorAll("[data-filtered]").forEach((list) => redraw(list, { refilters: true }));
  redrawAll();

  // A reload goes back to the step before the list of operations, so its ticks are kept for when it is drawn again.
  const ticksKey = (list) => `ticks ${location.pathname} ${list.form.elements.url.value}`;
  const ticks = (list) => [...list.querySelectorAll("[name=operation]")];
  document.addEventListener("input", ({ target }) => {
    const list = target.closest(".operations[data-new]");
    if (list) sessionStorage.setItem(ticksKey(list), JSON.stringify(ticks(list).filter((each) => each.checked).map((each) => each.value)));
  });
  document.addEventListener("htmx:afterSettle", () => {
    const list = document.querySelector('.operations[data-new="first"]');
    const kept = list && JSON.parse(sessionStorage.getItem(ticksKey(list)));
    if (kept?.length) for (const each of ticks(list)) each.checked = kept.includes(each.value);
    redrawAll();
  });
  document.addEventListener("input", ({ target }) => {
    const list = target.closest("[data-filtered]");
    if (list) redraw(list, { refilters: "filter" in target.dataset });
  });
  document.addEventListener("keydown", (event) => event.key === "Enter" && event.target.matches("input[data-filter]") && event.preventDefault());
  document.addEventListener("click", ({ target }) => {
    const button = target.closest("[data-switch]");
    if (!button) return;
    const list = button.closest("[data-filtered]");
    for (const row of list.querySelectorAll("[data-row]:not([hidden])")) box(row).checked = button.dataset.switch === "on";
    list.dispatchEvent(new Event("input", { bubbles: true }));
  });
})();
