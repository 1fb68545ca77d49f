/* An agent's pages: the tab strip on a phone, and the capability toggles. */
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
  for (const button of document.querySelectorAll("[data-switch]")) {
    button.addEventListener("click", () => {
      for (const toggle of button.form.querySelectorAll(".toggle > input")) toggle.checked = button.dataset.switch === "on";
    });
  }
})();
