// A corpus's overview page. Its mouse motion fills in as the server reads the steps tables.

import { get, pageUrl, poll } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { motionCard, overviewCards } from "./overview-cards.js";

/** @type {Page} */
export async function overviewPage(query, signal) {
  const folder = query.get("in") ?? "";
  /** @type {SearchLink} */
  const searchLink = (filter) => pageUrl("episodes", { in: folder, ...filter });
  /** @type {Overview} */
  const overview = await get("overview", { in: folder }, signal);
  const container = h("div");
  const refresh = async () => {
    /** @type {Motion} */
    const motion = await get("motion", { in: folder }, signal);
    fill(container, motionCard(motion, searchLink));
    return motion.read < motion.recordings;
  };
  if (await refresh()) poll(500, signal, refresh);
  return overviewCards(folder, overview, container, searchLink);
}
