// The overview as `inspect --html` writes it: its data are in the page, and nothing leads on.

import { fill } from "./dom.js";
import { motionCard, overviewPage } from "./overview.js";

const [data, main] = document.querySelectorAll("#data, main");
/** @type {{name: string, overview: Overview, motion: Motion}} */
const { name, overview, motion } = JSON.parse(data.textContent);
const nowhere = () => undefined;
document.title = `${name} · playtrace`;
fill(main, overviewPage(name, overview, motionCard(motion, nowhere), nowhere));
