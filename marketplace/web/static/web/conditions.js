/* Adding and removing the rows of inbox/conditions.html. */
document.addEventListener("click", ({ target }) => {
  const button = target.closest("[data-add-row], [data-remove-row]");
  if (!button) return;
  const group = button.closest(".conditions");
  if ("addRow" in button.dataset) {
    const row = group.querySelector("template").content.firstElementChild.cloneNode(true);
    const [path, test, value] = row.querySelectorAll("input, select");
    if (button.dataset.path) [path.value, test.value, value.value] = ["path", "test", "value"].map((key) => button.dataset[key]);
    group.querySelector("[data-rows]").append(row);
    (path.value ? value : path).focus();
  } else {
    button.closest(".condition").remove();
    group.focus();
  }
  group.dispatchEvent(new Event("input", { bubbles: true }));
});

// A draft that comes back may have more or fewer rows than the page was drawn with.
document.addEventListener("draft:restoring", ({ target, detail }) => {
  for (const group of target.querySelectorAll(".conditions")) {
    const blank = group.querySelector("template").content.firstElementChild;
    const rows = detail.entries.filter(([name]) => name === blank.querySelector("input").name);
    group.querySelector("[data-rows]").replaceChildren(...rows.map(() => blank.cloneNode(true)));
  }
});
