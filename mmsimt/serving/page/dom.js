export const find = (id) => document.getElementById(id);

export function element(name, ...children) {
  const node = document.createElement(name);
  node.append(...children);
  return node;
}

export function streamAddress(query) {
  const address = new URL(`stream?${new URLSearchParams(query)}`, location.href);
  address.protocol = address.protocol.replace("http", "ws");
  return address;
}
