// Lists the routes of the server's OpenAPI description.

const api = await (await fetch("openapi.json")).json();

function element(name, ...children) {
  const node = document.createElement(name);
  node.append(...children);
  return node;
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
  document.getElementById("routes").append(card);
}

addCard("WebSocket /stream", api.info.description);
for (const [path, methods] of Object.entries(api.paths)) {
  for (const [method, { description, requestBody, responses }] of Object.entries(methods)) {
    addCard(`${method.toUpperCase()} ${path}`, description, { Request: requestBody, Response: responses[200] });
  }
}
