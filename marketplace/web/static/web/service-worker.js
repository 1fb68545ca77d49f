/* Shows pushed questions, and opens their cards. It handles no request and caches nothing. */
addEventListener("install", () => skipWaiting());
addEventListener("activate", (event) => event.waitUntil(clients.claim()));

async function show({ type, id, title, body, url }) {
  if (type === "question.closed") for (const each of await registration.getNotifications({ tag: id })) each.close();
  else await registration.showNotification(title, { body, tag: id, data: { url }, icon: "/static/web/icon-192.png" });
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
