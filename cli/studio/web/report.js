// The entry point of `inspect --html`: the overview, with its data in the page and no links.

import { fill } from "./lib/dom.js";
import { correctionNotices } from "./pages/corpus/notices.js";
import { motionCard, overviewCards } from "./pages/corpus/overview-cards.js";

const [data, main] = document.querySelectorAll("#data, main");
/** @type {{name: string, overview: Overview, motion: Motion, status: Status}} */
const { name, overview, motion, status } = JSON.parse(data.textContent);
const nowhere = () => undefined;
document.title = `${name} · playtrace`;
fill(
  main,
  correctionNotices(status),
  overviewCards(name, overview, motionCard(motion, nowhere), nowhere),
);
