// Runs jobs through a client that is generated from the contract, and prints what they found.

import createClient from "openapi-fetch";
import type { paths } from "./kentron.js";

const client = createClient<paths>({ baseUrl: process.argv[2] });
const header = { Prefer: "wait" };

const { data: started, error } = await client.POST("/v1/kmeans", {
  body: { data: [[0, 0], [0, 1], [9, 9]], k: 2 },
});
if (!started) throw new Error(error.detail);

const { data: job } = await client.GET("/v1/jobs/{job_id}", {
  params: { path: { job_id: started.id }, header },
});
if (job?.task !== "kmeans" || !job.result) throw new Error("Expected a k-means result");
const cost: number = job.result.cost; // only a result that `task` has narrowed has this field

const { data: fromFile } = await client.POST("/v1/kmedoids", {
  params: { query: { k: 2, columns: ["x", "y"] }, header },
  headers: { "Content-Type": "application/octet-stream" },
  body: "x,y,z\n0,0,5\n0,1,6\n9,9,7\n",
  bodySerializer: (file) => file,
});

// @ts-expect-error: `effort` has no such value
const refused = await client.POST("/v1/kmeans", { body: { data: [1, 2], effort: "most" } });

console.log(JSON.stringify([cost, fromFile?.result?.columns, refused.error?.status]));
