// Calls to the API, and elements. Users' text only ever enters the page as text nodes.

export const $ = (id) => document.getElementById(id);

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function options(select, names) {
  select.replaceChildren(...names.map((name) => new Option(name, name)));
}

async function call(path, request = {}) {
  const token = sessionStorage.getItem("token");
  const headers = { ...request.headers, ...(token && { Authorization: `Bearer ${token}` }) };
  const response = await fetch(`api/${path}`, { ...request, headers });
  $("sign-in").hidden = response.status !== 401;
  const isJson = response.headers.get("Content-Type")?.includes("json");
  const body = await (isJson ? response.json() : response.text());
  if (!response.ok) throw new Error(body.detail ?? body);
  return body;
}

export const get = (path, query) => call(`${path}?${new URLSearchParams(query)}`);

export const post = (path, body) =>
  call(path, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
  });

export function onSubmit(id, action) {
  $(id).addEventListener("submit", (event) => {
    event.preventDefault();
    action();
  });
}
