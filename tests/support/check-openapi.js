// Holds recorded exchanges to an OpenAPI description, and prints each way in which they differ.
// The description is taken strictly: it has to name every field that is sent, and every operation
// and field that it names has to turn up.
//
//   node check-openapi.js DESCRIPTION EXCHANGES

import { readFileSync } from "node:fs";

import { Validator } from "@seriousme/openapi-schema-validator";
import Ajv from "ajv/dist/2020.js";
import addFormats from "ajv-formats";

const [descriptionFile, exchangesFile] = process.argv.slice(2);
const validator = new Validator();
const validity = await validator.validate(readFileSync(descriptionFile, "utf8"));
if (!validity.valid) {
  throw new Error(`not valid OpenAPI: ${JSON.stringify(validity.errors, null, 2)}`);
}
const { paths } = validator.resolveRefs();

const unseen = new Set();
const ajv = addFormats(new Ajv({ allErrors: true, strictTypes: false, strictRequired: false }));
ajv.addKeyword({
  keyword: "marks",
  validate(marks, data) {
    Object.keys(data ?? {}).forEach((field) => unseen.delete(marks[field]));
    return true;
  },
});

function tighten(node, place, visited = new Set()) {
  if (typeof node !== "object" || node === null || visited.has(node)) return;
  visited.add(node);
  Object.entries(node).forEach(([key, child]) => tighten(child, `${place}/${key}`, visited));
  if (node.properties) {
    const fields = Object.keys(node.properties);
    node.additionalProperties = false;
    node.marks = Object.fromEntries(fields.map((field) => [field, `${place}: field ${field}`]));
    Object.values(node.marks).forEach((mark) => unseen.add(mark));
  }
}
tighten(paths, "");
for (const [path, operations] of Object.entries(paths)) {
  Object.keys(operations).forEach((method) => unseen.add(`${method} ${path}`));
}

function mistakesIn(schema, data) {
  if (!schema) return ["it is not described"];
  if (ajv.validate(schema, data)) return [];
  return ajv.errors.map((it) => `${it.instancePath} ${it.message} ${JSON.stringify(it.params)}`);
}

function mistakesInEvents(schemas, body) {
  const events = [...body.matchAll(/^event: ?(.*)\ndata: ?(.*)$/gm)];
  return [
    ...Object.keys(schemas)
      .filter((name) => !events.some((event) => event[1] === name))
      .map((name) => `no ${name} event came`),
    ...events.flatMap(([, name, data]) => mistakesIn(schemas[name], JSON.parse(data))),
  ];
}

function mistakesInRequest({ parameters = [], requestBody }, url, request) {
  const query = parameters.filter((it) => it.in === "query");
  const sent = [...url.searchParams.keys()];
  return [
    ...sent.filter((name) => !query.some((it) => it.name === name)).map((it) => `${it} is unknown`),
    ...query.filter((it) => it.required && !sent.includes(it.name)).map((it) => `no ${it.name}`),
    ...(request ? mistakesIn(requestBody?.content["application/json"].schema, request) : []),
  ];
}

function mistakesInExchange({ method, target, request, status, headers, body }) {
  const url = new URL(target, "http://watchdog");
  const fits = (path) => new RegExp(`^${path.replace(/\{\w+\}/, "[^/]+")}$`).test(url.pathname);
  const path = Object.keys(paths).find(fits);
  if (!path) return status === 404 ? [] : ["the route is not described"];
  const operation = paths[path][method];
  // A copy that knows of no leader says so before it looks at the method.
  if (!operation) return [405, 503].includes(status) ? [] : ["the method is not described"];

  const response = operation.responses[status] ?? (status >= 400 && operation.responses.default);
  const media = response?.content?.[headers["content-type"]?.split(";")[0]];
  if (!media) return [`${headers["content-type"]} with this status is not described`];
  const names = Object.keys(response.headers ?? {});
  const mistakes = names.filter((it) => !headers[it.toLowerCase()]).map((it) => `no ${it} header`);
  if (media.schema) mistakes.push(...mistakesIn(media.schema, JSON.parse(body)));
  if (media["x-events"]) mistakes.push(...mistakesInEvents(media["x-events"], body));
  if (status < 300) {
    unseen.delete(`${method} ${path}`);
    mistakes.push(...mistakesInRequest(operation, url, request));
  }
  return mistakes;
}

for (const exchange of JSON.parse(readFileSync(exchangesFile, "utf8"))) {
  for (const mistake of mistakesInExchange(exchange)) {
    console.log(`${exchange.method} ${exchange.target} ${exchange.status}: ${mistake}`);
  }
}
unseen.forEach((mark) => console.log(`never seen: ${mark}`));
