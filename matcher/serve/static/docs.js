// The API's reference, which starts with the key that the console was given in this tab.
import { credentials } from "./api.js";

const docs = SwaggerUIBundle({
  dom_id: "#docs",
  url: "openapi.json",
  validatorUrl: null, // or it would send the schema's address to another host
  tryItOutEnabled: true,
  displayRequestDuration: true,
  onComplete() {
    if (!credentials.key) return;
    const schemes = docs.specSelectors.securityDefinitions();
    for (const name of schemes?.keys() ?? []) docs.preauthorizeApiKey(name, credentials.key);
  },
});
