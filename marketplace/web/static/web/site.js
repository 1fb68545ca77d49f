/* What every page does: htmx's headers, the event socket, copy buttons and times in the reader's zone.
 *
 * Each frame of the socket is dispatched on document.body, with the frame as `event.detail`:
 *   live:snapshot   first on every connection, so also after a reconnect: the moment to catch up
 *   live:question.opened, live:question.updated, live:question.closed, and live:question for all three
 *   live:call.updated, live:order.updated, live:call.chunk, live:call.progress   calls that the reader made
 *   live:notices.changed   something has changed that the organization is told of
 *   live:chain.updated   the chain of the call that an element names in data-watch-call
 * From htmx: hx-trigger="live:snapshot from:body, live:question from:body".
 * <body data-live> is "on" while the socket is up.
 */
(() => {
  const { body } = document;
  const { csrf, organization } = body.dataset;
  const all = (selector, root = document) => [...root.querySelectorAll(selector)];
  const emit = (name, detail) => body.dispatchEvent(new CustomEvent(`live:${name}`, { detail, bubbles: true }));

  // Requests name the organization that the page was drawn for, since another tab may switch the session's.

  body.addEventListener("htmx:configRequest", ({ detail }) => {
    detail.headers["X-CSRFToken"] = csrf;
    if (organization) detail.headers["Acting-For"] = organization;
    for (const input of halfFilled(detail.elt.closest("form"))) detail.parameters[input.name] = "incomplete";
  });
  body.addEventListener("formdata", ({ target, formData }) => {
    if (organization && target.getAttribute("method") === "post") formData.set("acting_for", organization);
    for (const input of halfFilled(target)) formData.set(input.name, "incomplete");
  }, true);

  // A browser sends nothing for a date that is half filled in, and the server would take it as left out.
  const halfFilled = (form) => (form ? all("input[name]", form).filter((input) => input.validity.badInput) : []);
  document.cookie = `time_zone=${Intl.DateTimeFormat().resolvedOptions().timeZone}; path=/; samesite=lax; max-age=31536000`;

  // Only our own replies replace a part of the page. A proxy's error page, or none at all, leaves it as it is.

  function noReply({ requestConfig, xhr }) {
    if (requestConfig.verb === "get") return;
    const banner = Object.assign(document.createElement("p"), { className: "banner red" });
    banner.textContent = xhr.status === 413 ? "That is too large to send, so nothing was sent. Remove a file, or attach a smaller one."
      : "The site did not answer. What you typed is kept, and sending it again will not do it twice.";
    document.getElementById("toasts").replaceChildren(banner);
  }
  body.addEventListener("htmx:sendError", ({ detail }) => noReply(detail));
  body.addEventListener("htmx:beforeSwap", ({ detail }) => {
    const { status } = detail.xhr;
    if (status <= 400 || status === 409 || detail.xhr.getResponseHeader("HX-Retarget")) return;
    detail.shouldSwap = false;
    noReply(detail);
  });
  body.addEventListener("htmx:beforeSend", ({ detail }) => {
    if (detail.requestConfig.verb !== "get") document.getElementById("toasts").replaceChildren();
  });

  // The demo's switcher polls, and replacing a button under the pointer would lose the click.
  document.getElementById("demo-people")?.addEventListener("htmx:beforeSwap", ({ target, detail }) => {
    detail.shouldSwap = detail.xhr.status === 200 && target.dataset.drawn !== detail.serverResponse;
    target.dataset.drawn = detail.serverResponse;
  });

  // After a sign-out, the next page renews this device's pushes at once, if its person wants them.
  if (!body.dataset.user) localStorage.removeItem("pushedAt");

  // The socket

  const title = document.title;
  const waiting = new Set();
  let socket, watched, retry, failures = 0;
  const toWatch = () => document.querySelector("[data-watch-call]")?.dataset.watchCall ?? "";

  function showCount() {
    Object.assign(document.getElementById("inbox-count"), { textContent: waiting.size, hidden: !waiting.size });
    document.title = waiting.size ? `(${waiting.size}) ${title}` : title;
  }

  function showLive(on) {
    body.dataset.live = on ? "on" : "off";
    document.getElementById("reconnecting").hidden = on;
  }

  function showAccess(words) {
    showLive(true);
    body.dataset.live = "off";
    const banner = Object.assign(document.getElementById("access-changed"), { hidden: false });
    banner.querySelector("span").textContent = words;
  }

  function receive(frame) {
    if (frame.role && frame.role !== body.dataset.role) showAccess(`Your role is now ${frame.role}. Reload to see all that changes.`);
    if (frame.type === "snapshot") {
      failures = 0;
      showLive(true);
      waiting.clear();
      for (const question of frame.questions) waiting.add(question.id);
      showCount();
    } else if (frame.type.startsWith("question.")) {
      waiting[frame.type === "question.closed" ? "delete" : "add"](frame.question.id);
      showCount();
      emit("question", frame);
    }
    emit(frame.type, frame);
  }

  function disconnect() {
    clearTimeout(retry);
    if (socket) Object.assign(socket, { onclose: null, onmessage: null }).close();
  }

  function connect() {
    disconnect();
    watched = toWatch();
    const query = new URLSearchParams(watched ? { organization, watch: watched } : { organization });
    socket = new WebSocket(`${location.origin.replace("http", "ws")}/ws/v1/events?${query}`);
    socket.onmessage = ({ data }) => receive(JSON.parse(data));
    socket.onclose = ({ code }) => {
      if (code === 4401) {
        receive({ type: "snapshot", questions: [], role: body.dataset.role });
        return showAccess("You are signed out, or no longer in this organization, so this page has stopped updating.");
      }
      showLive(false);
      retry = setTimeout(connect, Math.min(250 * 2 ** failures++, 5000) * (0.75 + Math.random() / 2));
    };
  }

  if (organization) {
    // After every deferred script and htmx have their listeners in place.
    addEventListener("pageshow", connect);
    addEventListener("pagehide", disconnect);
    addEventListener("online", connect);
  }

  // Times

  const UNITS = [["year", 31536000], ["month", 2592000], ["day", 86400], ["hour", 3600], ["minute", 60]];
  const relative = new Intl.RelativeTimeFormat("en", { style: "short" });
  const exact = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

  function fromNow(moment) {
    const seconds = (moment - Date.now()) / 1000;
    const [unit, size] = UNITS.find(([, each]) => Math.abs(seconds) >= each * 0.98) ?? [];
    if (unit) return relative.format(Math.round(seconds / size), unit).replace(".", "");
    return seconds > 5 ? "in under a minute" : "just now";
  }

  function showTimes() {
    for (const time of all("time[data-style]")) {
      const moment = new Date(time.dateTime);
      time.title = moment.toLocaleString(undefined, { dateStyle: "full", timeStyle: "long" });
      const text = time.dataset.style === "exact" ? exact.format(moment) : fromNow(moment);
      if (time.textContent !== text) time.textContent = text;
    }
  }
  setInterval(showTimes, 30000);

  // Whatever is new on the page

  // A link names that organization too, and so does the page's own address, for a reload.
  function named(address) {
    const url = new URL(address, location.href);
    if (!url.searchParams.has("as")) url.searchParams.set("as", organization);
    return url.pathname + url.search + url.hash;
  }

  function nameOrganization() {
    for (const link of all("a[href]:not([href^='#'])")) {
      if (link.origin === location.origin && !/^\/(accounts|admin|api)\//.test(link.pathname)) link.href = named(link.href);
    }
    for (const form of all("form:not([method=post]):not(:has([name=as]))")) {
      form.append(Object.assign(document.createElement("input"), { type: "hidden", name: "as", value: organization }));
    }
    if (!/^\/(accounts|oauth)\//.test(location.pathname)) history.replaceState(history.state, "", named(location.href));
  }

  function enhance() {
    if ("oneOfSeveral" in body.dataset) nameOrganization();
    showTimes();
    for (const icon of all('svg[viewBox="0 0 24 24"]:not([role], [aria-hidden])')) icon.ariaHidden = "true";
    for (const summary of all("[data-focus]")) {
      summary.removeAttribute("data-focus");
      summary.focus();
    }
    if (socket && toWatch() !== watched) connect();
  }
  enhance();
  body.addEventListener("htmx:afterSwap", enhance);
  body.addEventListener("htmx:load", enhance);

  // Clicks and keys

  async function copy(button) {
    const source = button.closest(".code")?.querySelector("pre");
    const label = button.querySelector("span") ?? button;
    try {
      await navigator.clipboard.writeText(button.dataset.copy || source.textContent);
      label.textContent = "Copied";
    } catch {
      // Browsers withhold the clipboard from plain http.
      if (source) getSelection().selectAllChildren(source);
      label.textContent = "Press Ctrl+C";
    }
    setTimeout(() => (label.textContent = "Copy"), 2000);
  }

  const POPUPS = ".menu[open], .demo-guide[open]";
  document.addEventListener("click", ({ target }) => {
    for (const popup of all(POPUPS)) popup.open = popup.contains(target);
    if (target.closest("[data-copy]")) copy(target.closest("[data-copy]"));
    target.closest("[data-dismiss]")?.closest(".banner").remove();
  });
  document.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && event.target.matches("form:has([data-no-enter]) :is(input, select)")) event.preventDefault();
    if (event.key !== "Escape") return;
    for (const popup of all(POPUPS)) {
      popup.open = false;
      popup.querySelector("summary").focus();
    }
  });
})();

