// The API's types. scripts/linters/page generates openapi.d.ts from docs/openapi.json.

import type { paths } from "./openapi.js";

export type * from "./openapi.js";

/** The response of each route, by its path below `/api/v1/`. */
export type Routes = {
  [
    Path in keyof paths as Path extends `/api/v1/${infer Route}` ? Route : never
  ]: paths[Path]["get"]["responses"][200]["content"]["application/json"];
};
