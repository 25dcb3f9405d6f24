// The parts that screens are built of. Strings become text nodes, and are never parsed as HTML.

const present = (children) => children.flat().filter((child) => child || child === 0);

/** `selector` is a tag with classes, as in "p.quiet". Children may be nested in a list, and false ones are left out. */
export function element(selector, properties = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = Object.assign(document.createElement(tag), properties);
  node.classList.add(...classes.filter(Boolean));
  node.append(...present(children));
  return node;
}

/** Names a control, so that the focus can find its successor after a redraw. */
export function keyed(key, control) {
  control.dataset.key = key;
  return control;
}

export const withKey = (node, key) => [...node.querySelectorAll("[data-key]")].find((one) => one.dataset.key === key);

/** Replace a node's children. If that removes the focused control, the one with its key or place takes the focus. */
export function fill(node, ...children) {
  const controls = () => [...node.querySelectorAll("a, button, input, select, summary, textarea")];
  const { activeElement } = document;
  const focused = controls().indexOf(activeElement);
  node.replaceChildren(...present(children));
  if (focused < 0) return;
  const successor = withKey(node, activeElement.dataset.key) ?? controls()[focused] ?? controls().at(-1);
  (successor ?? node.closest("[tabindex], dialog") ?? document.querySelector("h1"))?.focus({ preventScroll: true });
}

export function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...present(children));
  return node;
}

export const icon = (name) =>
  shape("svg", { class: "icon", "aria-hidden": true }, shape("use", { href: `#icon-${name}` }));

export const quiet = (...children) => element("p.quiet", {}, ...children);

/** The second half of a double click would hit whatever has moved into the place of the first's target. */
const singly = (onclick) => (event) => event.detail > 1 || onclick(event);

export const button = (label, onclick, look = "") =>
  element(`button.${look}`, { type: "button", onclick: singly(onclick) }, label);

export const iconButton = (name, label, onclick) =>
  element("button.plain", { type: "button", ariaLabel: label, title: label, onclick: singly(onclick) }, icon(name));

export const field = (label, control, hint) =>
  element("div.stack.tight", {}, element("label.stack.tight", {}, label, control), hint && quiet(hint));

export const heading = (title, purpose, ...actions) =>
  element(
    "div.row.spread",
    {},
    element("div", {}, element("h1", { tabIndex: -1 }, title), purpose && quiet(purpose)),
    element("div.row", {}, ...actions),
  );

export const card = (title, ...children) => element("section.card.stack", {}, element("h2", {}, title), ...children);

export const badge = (text, tone = "") => element(`span.badge.${tone}`, {}, text);

/** Messages as the bubbles of a chat. */
export const bubbles = (messages) =>
  messages.map(({ role, content }) =>
    element(
      `div.message.${role}`,
      {},
      element("span.unseen", {}, `${SPEAKERS[role]}:`),
      element("p.bubble.text", {}, content),
    ),
  );

/** The start of a user's text in quotes, for a sentence. */
export function quoted(text, most = 60) {
  const letters = [...text.trim().replace(/\s+/g, " ")];
  return `“\u2068${letters.slice(0, most).join("")}${letters.length > most ? "…" : ""}\u2069”`;
}

/** A reply that was given no id has a digest, which tells a reader nothing. */
export const ownId = ({ id }) => (/^[0-9a-f]{20}$/.test(id) ? "" : id);

export const idLabel = (reply) => ownId(reply) && element("code.quiet", {}, reply.id);

/** Says in `place` that work goes on. Returns a function that shows how far it has come. */
export function showProgress(place, label) {
  const meter = element("progress", { ariaLabel: label });
  fill(place, element("div.stack.tight.progress", { role: "status" }, element("p", {}, label), meter));
  return ({ done, total }) => total && Object.assign(meter, { max: total, value: done });
}

export const emptyState = (title, ...children) => element("div.empty", {}, element("h2", {}, title), ...children);

/** An input or textarea that shows `holder[name]` and writes what is typed back to it. */
export function bound(selector, holder, name, { onchanged, ...properties } = {}) {
  const control = element(selector, { value: holder[name], dir: "auto", ...properties });
  control.oninput = () => {
    holder[name] = control.value;
    onchanged?.();
  };
  return control;
}

/** Radio buttons drawn as one switch. `options` maps each value to its label. */
export function choice(label, options, chosen, onchoose) {
  const radios = Object.entries(options).map(([value, text]) => {
    const properties = {
      type: "radio",
      name: label,
      value,
      checked: value === chosen,
      onchange: () => onchoose(value),
    };
    return element("label", {}, element("input", properties), text);
  });
  return element("div.choice", { role: "radiogroup", ariaLabel: label }, radios);
}

/** `options` holds [value, label] pairs. */
export function dropdown(options, chosen, onchoose) {
  const select = element("select", { onchange: () => onchoose(select.value) });
  select.append(...options.map(([value, label]) => new Option(label, value, false, value === chosen)));
  return select;
}

export function checkbox(label, checked, onchoose) {
  const input = element("input", { type: "checkbox", checked, onchange: () => onchoose(input.checked) });
  return element("label.check", {}, input, label);
}

export const SPEAKERS = { user: "Customer", assistant: "Agent" };

export const plural = (count, one, many = `${one}s`) => `${count.toLocaleString("en")} ${count === 1 ? one : many}`;

/** Rounded down, so that a reply below a threshold never seems to reach it. */
export const percent = (share) => (share > 0 && share < 0.01 ? "<1%" : `${Math.floor(100 * share + 1e-9)}%`);

/** A probability as a bar, faint if it falls short of the threshold, which is drawn as a tick. */
export function bar(share, threshold) {
  const tick = `${100 * threshold}%`;
  return shape(
    "svg",
    { class: "bar", "aria-hidden": true },
    shape("rect", { class: "track", width: "100%", height: 8, rx: 4 }),
    shape("rect", { class: share < threshold ? "fill faint" : "fill", width: `${100 * share}%`, height: 8, rx: 4 }),
    threshold > 0 && shape("line", { class: "tick", x1: tick, x2: tick, y1: -3, y2: 11 }),
  );
}

/** A reply with its probability, for a ranked list. */
export const scoredReply = ({ text, probability }, threshold, ...details) =>
  element(
    "li.scored",
    {},
    element("p.text.clamped", {}, text),
    element("span.number", {}, percent(probability)),
    bar(probability, threshold),
    ...details,
  );

let toastTimer;

/** Say that something worked. */
export function toast(text) {
  const node = document.getElementById("toast");
  node.textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => node.replaceChildren(), 5000);
}
