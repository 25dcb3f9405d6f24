// What a reload keeps. It is in the tab's session storage, so customers' words and the key go when the tab closes.

/** An object that starts as `defaults`, and is as it was left after a reload. */
export function saved(name, defaults) {
  const slot = `matcher ${new URL(".", location.href).pathname} ${name}`;
  const state = { ...defaults, ...JSON.parse(sessionStorage.getItem(slot)) };
  const store = () => sessionStorage.setItem(slot, JSON.stringify(state));
  addEventListener("pagehide", store);
  document.addEventListener("visibilitychange", store); // a phone drops a hidden tab without a pagehide
  return state;
}
