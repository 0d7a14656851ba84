// The overview as `inspect --html` writes it: its data are in the page, and nothing leads on.

import { fill } from "./dom.js";
import { correctionNotices } from "./notices.js";
import { motionCard, overviewPage } from "./overview.js";

const [data, main] = document.querySelectorAll("#data, main");
/** @type {{name: string, overview: Overview, motion: Motion, status: Status}} */
const { name, overview, motion, status } = JSON.parse(data.textContent);
const nowhere = () => undefined;
document.title = `${name} · playtrace`;
fill(
  main,
  correctionNotices(status),
  overviewPage(name, overview, motionCard(motion, nowhere), nowhere),
);
