// The Import screen.
import { element, heading } from "./dom.js";

export const importScreen = { title: "Import", refresh() {}, node: element("div.stack", {}, heading("Import", "")) };
