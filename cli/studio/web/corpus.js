// The overview in the studio, whose motion fills in as the step tables are read.

import { get, link, poll } from "./api.js";
import { fill, h } from "./dom.js";
import { motionCard, overviewPage } from "./overview.js";

/** @type {View} */
export async function corpus(query, signal) {
  const place = query.get("in") ?? "";
  /** @type {Leads} */
  const leads = (wanted) => link("episodes", { in: place, ...wanted });
  /** @type {Overview} */
  const overview = await get("overview", { in: place }, signal);
  const holder = h("div");
  const refresh = async () => {
    /** @type {Motion} */
    const motion = await get("motion", { in: place }, signal);
    fill(holder, motionCard(motion, leads));
    return motion.read < motion.recordings;
  };
  if (await refresh()) poll(500, signal, refresh);
  return overviewPage(place, overview, holder, leads);
}
