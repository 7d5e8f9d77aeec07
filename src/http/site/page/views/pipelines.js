// The pipeline list, with late pipelines first.

import { fetchApi } from "../client.js";
import { renderListHeading } from "../components/parts.js";
import { renderPipeline } from "../components/pipeline.js";
import { renderEmptyList, renderPage } from "../components/table.js";
import { h } from "../dom.js";

/** @import { View } from "../view.js" */

const PAGE_SIZE = 10;

/** @type {View} */
export const pipelinesView = {
  tab: "pipelines",
  search: "Search groups, topics, owners",
  filters: ["owner", "status"],
  async load({ q, owner, status, late, group, offset }) {
    const page = await fetchApi("pipelines", { q, owner, status, late, group, offset, limit: PAGE_SIZE });
    return () => [
      renderListHeading("Pipelines", page, { group }),
      renderPage(
        page,
        (pipelines) => pipelines.map((pipeline) => renderPipeline(pipeline)),
        renderEmptyList(
          page,
          "pipeline",
          [q, owner, status, late, group],
          [
            "kfresh knows no pipeline. To connect consumers, list the topics that each writes under ",
            h("code", {}, "outputTopics"),
            " in the policy.",
          ],
        ),
      ),
    ];
  },
};
