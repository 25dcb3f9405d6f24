// The Gaps screen.
import { element, heading } from "./dom.js";

export const gapsScreen = { title: "Gaps", refresh() {}, node: element("div.stack", {}, heading("Gaps", "")) };
