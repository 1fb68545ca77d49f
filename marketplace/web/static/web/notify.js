/* Notifications for those who ask: by web push, or from an open tab where the browser has no push service. */
(() => {
  if (!("Notification" in window) || window !== top) return;
  const { body } = document;
  const { user, csrf } = body.dataset;
  const button = document.getElementById("notify");
  // The choice is one person's, and someone else may sign in here next.
  const isOn = () => Notification.permission === "granted" && localStorage.notify === user;
  const shown = new Map();
  let known, isPushed = false;

  // Web push

  async function tell(method, sent) {
    const headers = { "Content-Type": "application/json", "X-CSRFToken": csrf };
    const reply = await fetch("/api/v1/push/subscriptions", { method, headers, body: JSON.stringify(sent) });
    if (!reply.ok) throw new Error(`HTTP ${reply.status}`);
  }

  async function subscribe() {
    await navigator.serviceWorker.register("/service-worker.js");
    const { pushManager } = await navigator.serviceWorker.ready;
    const { public_key } = await (await fetch("/api/v1/push")).json();
    if (localStorage.pushKey !== public_key) await (await pushManager.getSubscription())?.unsubscribe();
    await tell("POST", await pushManager.subscribe({ userVisibleOnly: true, applicationServerKey: public_key }));
    localStorage.pushKey = public_key;
  }

  async function unsubscribe() {
    const subscription = await (await navigator.serviceWorker.getRegistration())?.pushManager.getSubscription();
    if (!subscription) return;
    await subscription.unsubscribe();
    await tell("DELETE", { endpoint: subscription.endpoint });
  }

  // A subscription ends with its session, so the inbox renews it, and so does any page once an hour.
  async function settle() {
    isPushed = false;
    try {
      await (isOn() ? subscribe() : unsubscribe());
      isPushed = isOn();
    } catch {
      // This browser has no push service, or could not reach it. Open tabs notify instead.
    }
    localStorage.pushedAt = Date.now();
    show();
  }

  // From an open tab

  function notify({ id, kind, asked_by, items, test }) {
    if (known.has(id)) return;
    known.add(id);
    if (!isOn() || isPushed || document.hasFocus()) return;
    // The tag keeps several open tabs, and a push, from notifying twice.
    const title = `${test ? "[Test] " : ""}${asked_by} needs your ${kind === "approval" ? "approval" : "answer"}`;
    try {
      const notice = new Notification(title, { body: items[0].text, tag: id });
      notice.onclick = () => open(`/inbox/${id}/`);
      shown.set(id, notice);
    } catch {
      // A phone's browser takes notifications only from a service worker.
    }
  }

  body.addEventListener("live:snapshot", ({ detail }) => {
    known ??= new Set(detail.questions.map(({ id }) => id));
    detail.questions.forEach(notify);
  });
  body.addEventListener("live:question.opened", ({ detail }) => notify(detail.question));
  body.addEventListener("live:question.closed", ({ detail }) => shown.get(detail.question.id)?.close());

  // The inbox's button

  function show() {
    if (!button) return;
    const isBlocked = Notification.permission === "denied";
    Object.assign(button, { hidden: false, disabled: isBlocked, ariaPressed: String(isOn()) });
    const on = isPushed ? "Notifications are on for this device" : "Notifications are on while a tab is open";
    button.querySelector("span").textContent = isBlocked ? "Allow notifications in your browser's site settings" : isOn() ? on : "Notify me";
  }
  button?.addEventListener("click", async () => {
    localStorage.notify = isOn() ? "" : user;
    await Notification.requestPermission();
    await settle();
  });

  if (isOn() && (button || !(Date.now() - localStorage.pushedAt < 3600000))) settle();
  else show();
})();
