// Lists the routes of the server's OpenAPI description.

import { element, find, streamAddress } from "./dom.js";

const ERRORS = {
  "403": "The request came from another site's page.",
  "408": "The body was sent too slowly.",
  "413": "The body is too large.",
  "422": "The request cannot be carried out. Its detail says why.",
  "503": "The server is busy. Try again soon.",
  "Close code 1001": "The stream was idle for too long.",
  "Close code 1008": "The stream's query or message was refused. Its error says why.",
  "Close code 1009": "The message is too large.",
  "Close code 1013": "Too many streams are open. Try again soon.",
};

const [api, health] = await Promise.all(["openapi.json", "health"].map(async (path) => (await fetch(path)).json()));

function list(entries) {
  return element("ul", ...Object.entries(entries).map(([name, text]) => element("li", element("code", name), ` ${text}`)));
}

function fields(schema) {
  const reference = schema.$ref ?? schema.items?.$ref;
  const properties = reference ? api.components.schemas[reference.split("/").at(-1)].properties : {};
  const items = Object.entries(properties).map(([name, field]) => {
    const type = field.type ?? field.anyOf.map((choice) => choice.type).join(" or ");
    return element("li", element("code", name), ` ${type}. ${field.description ?? ""}`, fields(field));
  });
  return items.length ? element("ul", ...items) : "";
}

function addCard(title, description, bodies = {}) {
  const card = element("section", element("h2", title), element("p", description));
  card.className = "card";
  for (const [name, body] of Object.entries(bodies)) {
    const schema = body?.content["application/json"]?.schema;
    if (schema) card.append(element("strong", name), fields(schema));
  }
  return find("routes").appendChild(card);
}

const address = Object.assign(element("code", streamAddress({ policy: "wait-k:k=3" })), { id: "address" });
addCard("WebSocket /stream", api.info.description).append(element("p", "For example: ", address));
for (const [path, methods] of Object.entries(api.paths)) {
  for (const [method, { description, requestBody, responses }] of Object.entries(methods)) {
    addCard(`${method.toUpperCase()} ${path}`, description, { Request: requestBody, Response: responses[200] });
  }
}
addCard("Errors", "A stream that is refused gets an error, and then a close code.").append(list(ERRORS));
addCard("Limits", "They are shared by all clients.").append(list(health.limits));
