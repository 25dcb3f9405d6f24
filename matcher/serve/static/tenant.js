// The switch between the tenants of a pool that keeps them apart. Every screen keeps to the chosen one.
import { openDialog } from "./dialogs.js";
import { button, element, emptyState, field, fill, quiet } from "./dom.js";
import { saved } from "./saved.js";
import { canEdit, refreshScreens, server } from "./server.js";

const state = saved("tenant", { name: "" });

/** The key of the metadata that names a tenant, or null in a pool without tenants. */
export const tenantKey = () => server.session?.tenant_key ?? null;

/** The chosen tenant. It is empty in a pool without tenants, and while there is none to choose. */
export const tenantName = () => (tenantKey() ? state.name || (server.session.tenants[0] ?? "") : "");

/** The filter of the chosen tenant, such as {shop: "north"}; {} in a pool without tenants. */
export const tenantWhere = () => (tenantName() ? { [tenantKey()]: tenantName() } : {});

/** An address with that filter, and with `query`, which is an object or a list of pairs. Empty values are left out. */
export function tenantPath(path, query = {}) {
  const pairs = (Array.isArray(query) ? query : Object.entries(query)).filter(([, value]) => value);
  if (tenantName()) pairs.push(["where", `${tenantKey()}=${tenantName()}`]);
  return `${path}?${new URLSearchParams(pairs)}`;
}

/** `forget` is called before another tenant's screens are drawn, to drop what was on show of the last one's. */
export const onTenantChange = (forget) => server.addEventListener("tenant", forget);

export const lacksTenant = () => Boolean(tenantKey() && !tenantName());

function choose(name) {
  state.name = name;
  server.dispatchEvent(new Event("tenant"));
  refreshScreens();
}

function nameForm(onchosen) {
  const input = element("input", { required: true, pattern: ".*\\S.*", maxLength: 100, autofocus: true, dir: "auto" });
  const onsubmit = (event) => {
    event.preventDefault();
    onchosen(input.value.trim());
  };
  const hint = canEdit() && "A new one starts without replies, and is stored with its first.";
  const submit = element("div.row.end", {}, element("button.primary", {}, "Switch to it"));
  return element("form.stack", { onsubmit }, field(`Name of the ${tenantKey()}`, input, hint), submit);
}

function askForName() {
  const form = nameForm((name) => {
    dialog.close();
    choose(name);
  });
  const dialog = openDialog(`Another ${tenantKey()}`, form);
}

export const noTenant = () =>
  emptyState(
    `Which ${tenantKey()} is this for?`,
    quiet(`This pool keeps the replies of each ${tenantKey()} apart.`),
    nameForm(choose),
  );

const label = element("label", { htmlFor: "tenant-name" });
const select = element("select", { id: "tenant-name", onchange: () => choose(select.value) });
const another = button("Another", askForName);

export const tenantSwitch = element("div.tenant", { hidden: true }, label, another, select);

export function drawTenantSwitch() {
  tenantSwitch.hidden = !tenantName();
  if (tenantSwitch.hidden) return;
  state.name = tenantName(); // so that the choice stays when a tenant that sorts before it is added
  const names = [...new Set([...server.session.tenants, state.name])];
  label.textContent = tenantKey();
  another.ariaLabel = `Another ${tenantKey()}`;
  if (names.join("\n") !== [...select.options].map((option) => option.value).join("\n"))
    fill(select, ...names.map((name) => new Option(name, name)));
  select.value = state.name;
}
