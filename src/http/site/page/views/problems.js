// Everything that is wrong now.

import { fetchApi } from "../client.js";
import { renderListHeading } from "../components/parts.js";
import { renderProblems } from "../components/problems.js";
import { PAGE_SIZE, renderEmptyList, renderPage } from "../components/table.js";

/** @import { View } from "../view.js" */

/** @type {View} */
export const problemsView = {
  tab: "problems",
  search: "Search groups, topics, causes",
  filters: ["owner", "status"],
  async load({ q, owner, status, late, group, topic, offset }) {
    const page = await fetchApi("problems", { q, owner, status, late, group, topic, offset, limit: PAGE_SIZE });
    return (cluster) => [
      renderListHeading("Problems", page, { group, topic }),
      renderPage(
        page,
        (problems) => renderProblems(problems, cluster.name),
        renderEmptyList(page, "problem", [q, owner, status, late, group, topic], "kfresh sees nothing wrong."),
      ),
    ];
  },
};
