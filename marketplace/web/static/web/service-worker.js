/* Shows pushed questions, and opens their cards. It handles no request and caches nothing. */
addEventListener("install", () => skipWaiting());
addEventListener("activate", (event) => event.waitUntil(clients.claim()));

async function show({ type, id, title, body, url }) {
  // Every push must show something. One with the same tag replaces the question's own, without a sound.
  const silent = type === "question.closed";
  await registration.showNotification(title ?? "Answered", { body, silent, tag: id, data: { url: url ?? "/inbox/" }, icon: "/static/web/icon-192.png" });
}
addEventListener("push", (event) => event.waitUntil(show(event.data.json())));

async function openCard(url) {
  const address = new URL(url, location.origin);
  if (address.origin !== location.origin) return;
  // Any other open page may hold something that is half typed, so only the card's own is used again.
  const pages = await clients.matchAll({ type: "window" });
  const same = pages.find((each) => new URL(each.url).pathname === address.pathname);
  await (same ? same.focus() : clients.openWindow(address.href));
}
addEventListener("notificationclick", (event) => {
  event.notification.close();
  event.waitUntil(openCard(event.notification.data.url));
});
