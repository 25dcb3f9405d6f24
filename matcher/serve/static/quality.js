// The Quality screen.
import { element, heading } from "./dom.js";

export const qualityScreen = { title: "Quality", refresh() {}, node: element("div.stack", {}, heading("Quality", "")) };
