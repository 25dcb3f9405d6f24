// Storing a correction, after showing which other answers it would change.
import { call, callLong } from "./api.js";
import { confirmed } from "./dialogs.js";
import { oldAndNew } from "./differences.js";
import { badge, element, fill, plural, quiet, showProgress, toast } from "./dom.js";
import { saved } from "./saved.js";
import { onTenantChange } from "./tenant.js";
import { noteChange } from "./undo.js";

const MOST_TRIED = 50;
const LONGEST_TRIED = 10_000; // characters
const SILENCE = "(no answer)";

// The conversations that were tried in this tab, which a correction should not break unseen either.
const state = saved("tried", { conversations: [] });
onTenantChange(() => (state.conversations = []));

export function noteTried(messages) {
  const spelled = JSON.stringify(messages);
  const others = state.conversations.filter((other) => JSON.stringify(other) !== spelled);
  if (spelled.length <= LONGEST_TRIED) state.conversations = [...others, messages].slice(-MOST_TRIED);
}

function askAbout({ checked, changed, results }) {
  const row = ({ message, times, before, after }) =>
    element(
      "li.stack.tight",
      {},
      element("p", {}, element("strong.text", {}, message), " ", times > 1 && badge(`asked ${plural(times, "time")}`)),
      oldAndNew(before ?? SILENCE, after ?? SILENCE),
    );
  const content = element(
    "div.stack",
    {},
    quiet(`Of ${plural(checked, "conversation")} that the pool was asked again, these would get another answer.`),
    element("ul.divided", {}, results.map(row)),
    changed > results.length && quiet(`And ${changed - results.length} more.`),
  );
  const options = { refusal: "Go back", tone: "primary", look: "wide" };
  return confirmed(`This also changes ${plural(changed, "other answer")}`, content, "Save anyway", options);
}

/** Resolves to whether a correction should be saved. It asks only if other answers would change. */
export async function isWanted(correction, place) {
  const onprogress = showProgress(place, "Checking which other answers this changes…");
  const effects = await callLong(
    "POST",
    "corrections/preview",
    { ...correction, tried: state.conversations },
    onprogress,
  );
  fill(place);
  if (effects.changed) return askAbout(effects);
  if (effects.checked) toast(`No other answer changes, in ${plural(effects.checked, "conversation")} checked.`);
  return true;
}

/** Store a correction, and offer to undo it under `label`. `details` go with the change. */
export async function teach(correction, label, details = {}) {
  const { revision, feedback } = await call("POST", "corrections", correction);
  noteChange(label, { ...details, revisions: [...(details.revisions ?? []), revision], feedback });
}
