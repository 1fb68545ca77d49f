/* Keeps each element with an id and data-live-region up to date, by fetching the page again.
 * One that also has data-follow shows other people's calls, of which the socket says nothing, so it is polled.
 */
(() => {
  const { body } = document;
  const regions = (root, selector = "[data-live-region]") => [...root.querySelectorAll(selector)];
  const drawn = new Map();
  let timer, isFetching = false, isStale = false, hasConnected = false, isPressed = false;

  // A region is not replaced under someone who is typing in it, selecting from it or pressing one of its buttons.
  function isInUse(region) {
    const isTyping = region.contains(document.activeElement) && document.activeElement.matches("input, select, textarea");
    const isSelecting = !getSelection().isCollapsed && region.contains(getSelection().anchorNode);
    return isTyping || isSelecting || (isPressed && region.matches(":hover")) || region.querySelector(".htmx-request");
  }

  function replace(region, fresh) {
    const markup = fresh.outerHTML.replace(/name="csrfmiddlewaretoken" value="\w+"/g, "");
    if (drawn.get(region.id) === markup) return;
    if (isInUse(region)) return soon(1000);
    drawn.set(region.id, markup);
    const stops = (root) => [...root.querySelectorAll("a, button, summary")];
    const focused = region.contains(document.activeElement) && document.activeElement;
    const place = (stop) => (stop.pathname ?? stop.form?.getAttribute("action") ?? "") + (stop.href ? stop.search.replace(/[?&]as=[\w-]+/, "") : stop.textContent);
    const open = [...region.querySelectorAll("details[open] > summary")].map(place);
    region.replaceWith(fresh);
    for (const stop of stops(fresh)) if (stop.matches("summary") && open.includes(place(stop))) stop.parentElement.open = true;
    if (focused) stops(fresh).find((stop) => place(stop) === place(focused))?.focus({ preventScroll: true });
    htmx.process(fresh);
    htmx.trigger(fresh, "htmx:load");
  }

  async function refresh() {
    isStale = document.hidden || isFetching;
    if (isStale || !regions(document).length) return;
    isFetching = true;
    try {
      const address = location.href;
      const reply = await fetch(address, { headers: { "Acting-For": body.dataset.organization, "Live-Regions": "1" }, redirect: "manual" });
      if (!reply.ok || address !== location.href) return;
      const page = new DOMParser().parseFromString(await reply.text(), "text/html");
      for (const fresh of regions(page)) {
        const region = document.getElementById(fresh.id);
        if (region) replace(region, fresh);
      }
    } catch {
      // The socket's next snapshot tries again.
    } finally {
      isFetching = false;
      if (isStale) soon();
    }
  }

  function soon(delay = 150) {
    timer ??= setTimeout(() => {
      timer = null;
      refresh();
    }, delay);
  }

  const follow = () => regions(document, "[data-follow]").length && soon();
  body.addEventListener("live:notices.changed", () => soon());
  body.addEventListener("live:snapshot", () => {
    if (hasConnected) soon();
    hasConnected = true;
  });
  body.addEventListener("live:call.updated", follow);
  setInterval(() => body.dataset.live === "on" && follow(), 4000);
  setInterval(() => body.dataset.live === "on" && soon(), 60000); // A change from the command line sends no hint.
  document.addEventListener("visibilitychange", () => isStale && soon());
  addEventListener("pointerdown", () => (isPressed = true));
  addEventListener("pointerup", () => setTimeout(() => (isPressed = false), 100));
})();
