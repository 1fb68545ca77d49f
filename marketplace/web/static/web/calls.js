/* What the trace and the playground share. Their live part is redrawn whole, so this keeps the reader's place in it. */
(() => {
  const { body } = document;
  const all = (selector) => [...document.querySelectorAll(selector)];

  const unfolded = new Map();
  body.addEventListener("htmx:beforeSwap", () => {
    for (const details of all("details[id]")) unfolded.set(details.id, details.open);
  });
  body.addEventListener("htmx:afterSwap", () => {
    for (const details of all("details[id]")) details.open = unfolded.get(details.id) ?? details.open;
    unfolded.clear();
    const spoken = document.getElementById("spoken");
    const news = all("[data-speak]").at(-1)?.textContent.trim() ?? "";
    if (spoken && spoken.textContent !== news) spoken.textContent = news;
  });

  const UNITS = [["d", 86400], ["h", 3600], ["min", 60], ["s", 1]];
  setInterval(() => {
    for (const clock of all("[data-since]")) {
      const seconds = (Date.now() - new Date(clock.dataset.since)) / 1000;
      const [unit, size] = UNITS.find(([, each]) => seconds >= each) ?? [];
      if (unit) clock.textContent = `${Math.floor(seconds / size)} ${unit}`;
    }
  }, 1000);
})();
