/* A browser notification for each question that arrives while the site is out of sight, for those who ask. */
(() => {
  if (!("Notification" in window)) return;
  const { body } = document;
  const isOn = () => Notification.permission === "granted" && localStorage.notify === "on";
  const shown = new Map();
  let known;

  function notify({ id, kind, asked_by, items }) {
    if (known.has(id)) return;
    known.add(id);
    if (!isOn() || document.hasFocus()) return;
    // The tag keeps several open tabs from notifying twice.
    const title = `${asked_by} needs your ${kind === "approval" ? "approval" : "answer"}`;
    const notice = new Notification(title, { body: items[0].text, tag: id });
    notice.onclick = () => open(`/inbox/${id}/`);
    shown.set(id, notice);
  }

  body.addEventListener("live:snapshot", ({ detail }) => {
    known ??= new Set(detail.questions.map(({ id }) => id));
    detail.questions.forEach(notify);
  });
  body.addEventListener("live:question.opened", ({ detail }) => notify(detail.question));
  body.addEventListener("live:question.closed", ({ detail }) => shown.get(detail.question.id)?.close());

  const button = document.getElementById("notify");
  if (!button) return;

  function show() {
    const isBlocked = Notification.permission === "denied";
    Object.assign(button, { hidden: false, disabled: isBlocked, ariaPressed: String(isOn()) });
    button.querySelector("span").textContent = isBlocked ? "Notifications are blocked" : isOn() ? "Notifications are on" : "Notify me";
  }
  button.onclick = async () => {
    localStorage.notify = isOn() ? "off" : "on";
    await Notification.requestPermission();
    show();
  };
  show();
})();
