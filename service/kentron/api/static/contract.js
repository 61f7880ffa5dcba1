// The tasks and their options, as the OpenAPI contract states them.

import { get } from "./api.js";

const { paths } = await get("openapi.json");
const bodyOf = ({ requestBody }, type = "application/json") => requestBody.content[type].schema;

/** By name: each task's `title`, `description`, `options` with their schemas, and `required` ones. */
export const tasks = Object.fromEntries(
  Object.values(paths)
    .filter(({ post }) => post?.tags.includes("Tasks"))
    .map(({ post }) => {
      const {
        properties: { data, ...options },
        required = [],
      } = bodyOf(post);
      return [
        post.operationId,
        { title: post.summary, description: post.description, options, required },
      ];
    }),
);

const { file, keep_for, ...reading } = bodyOf(
  paths["/v1/datasets"].post,
  "multipart/form-data",
).properties;
export const readingOptions = reading;
export const previewOptions = bodyOf(paths["/v1/datasets/{dataset_id}/preview"].post).properties;

/** The alternatives that a schema allows, without null. Each has its parent's `x-refers-to`. */
export function variants({ anyOf, ...schema }) {
  if (!anyOf) return schema.type === "null" ? [] : [schema];
  return anyOf.flatMap((each) => variants({ "x-refers-to": schema["x-refers-to"], ...each }));
}

/** Those of the values for which there is a schema. */
export const among = (schemas, values) =>
  Object.fromEntries(
    Object.entries(values).filter(([name, value]) => name in schemas && value != null),
  );
