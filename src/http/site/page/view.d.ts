// Types shared by the views and the frame around them.

import type { Cluster } from "./api.js";

export type Child = Node | string | number | false | null | undefined | Child[];

export interface View {
  /** The name of the list view whose tab is selected. */
  tab: string;
  /** The label of the search box. Without it, the view has no search. */
  search?: string;
  /** The filters that the view applies. */
  filters?: ("owner" | "status" | "state")[];
  /** The label of each `sort` value, with the default first. */
  sorts?: Record<string, string>;
  /** Sends the view's requests, concurrently with the request for the cluster, and returns its render function. */
  load(parameters: Record<string, string>): Promise<(cluster: Cluster) => Child[]>;
}
