// The page that lists the episodes which pass a filter, as pictures or as a table.

import {
  card,
  emptyState,
  errorState,
  glossary,
  heading,
  table,
  warnings,
} from "../../components/layout.js";
import { thumbnail } from "../../components/thumbnail.js";
import { episodeUrl, get, isSubset, pageUrl } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import * as format from "../../lib/format.js";
import { filterBar } from "./filter-bar.js";
import { readFilter } from "./filter.js";
import { liveList } from "./list.js";

const TEXT_HEADERS = ["Episode", "Game", "Tester", "Build", "Date", "Split", "Task", "Input"];
const HEADERS = [...TEXT_HEADERS, "Steps", "Length"];

/** @type {Page} */
export async function episodesPage(query, signal, folders) {
  const folder = query.get("in") ?? "";
  const filter = readFilter(query);
  const layout = query.get("as") === "table" ? "table" : null;
  /** @param {Query} changes */
  const url = (changes) => pageUrl("episodes", { in: folder, as: layout, ...filter, ...changes });
  const search = h("input", {
    type: "search",
    placeholder: "Task, game, tester or id",
    "aria-label": "Search",
    value: filter.text?.[0],
    onchange: () => location.assign(url({ text: search.value || null })),
  });
  const layouts = [null, "table"].map((as) =>
    h(
      "a",
      { class: "button", href: url({ as }), "aria-current": as === layout && "true" },
      as ? "Table" : "Pictures",
    ),
  );
  return Promise.all([
    heading("Episodes", "An episode is a stretch of unbroken play.", search, layouts),
    filterBar("episodes", query, signal, !isSubset(query, folders)),
    layout ? episodeTable(query, signal) : gallery(folder, filter, signal),
  ]);
}

/**
 * @param {URLSearchParams} query
 * @param {AbortSignal} signal
 */
async function episodeTable(query, signal) {
  const folder = query.get("in") ?? "";
  /** @param {ListedEpisode} row */
  const cells = ({ episode_id: id, steps, total_steps, ...row }) => [
    h("a", { class: "id", href: episodeUrl(folder, id), title: id }, format.shortId(id)),
    ...[row.game, row.tester, row.build, row.date, row.split, row.task],
    format.inputSources(row.seconds_by_input),
    [format.count(steps), steps < total_steps && ` of ${format.count(total_steps)}`],
    format.duration(row.seconds),
  ];
  /** @param {ListPage<ListedEpisode>} page */
  const draw = ({ rows, count }) =>
    card(format.plural(count, "episode"), "", table(HEADERS, rows.map(cells), TEXT_HEADERS.length));
  const empty = emptyState("This corpus is empty");
  return [
    (await liveList({ name: "episodes", draw, empty }, query, signal)).element,
    glossary([
      [
        "Steps",
        "A step is one picture, with what the player did next. Only the steps that pass the filters are counted.",
      ],
      ["Build", "The version of the game, if the recording names it."],
      ["Date", "The day on which the recording began, in UTC."],
      ["Split", "Models learn from train, and are scored on val and test."],
      ["Task", "What the player was asked to do."],
      ["Input", "Whether the input was logged, was inferred from the pictures, or is missing."],
    ]),
  ];
}

/**
 * @param {string} folder
 * @param {Filter} filter
 * @param {AbortSignal} signal
 */
async function gallery(folder, filter, signal) {
  const tiles = h("div", { class: "gallery" });
  const faults = h("div");
  const footer = h("p", { class: "foot" });
  /** @param {number} skip */
  const load = async (skip) => {
    fill(footer, "Searching…");
    /** @type {GalleryPage} */
    const found = await get("episodes", { in: folder, ...filter, skip }, signal);
    tiles.append(...found.episodes.map((episode) => tile(folder, episode)));
    faults.append(...warnings(found.faults));
    const { next } = found;
    fill(footer, next !== null && h("button", { onclick: () => load(next) }, "Show more"));
    if (next === null && tiles.childElementCount === 0) {
      footer.replaceWith(
        emptyState("No episode matches", "Remove a filter, or search for other words."),
      );
    }
  };
  const body = h("div", {}, faults, tiles, footer);
  // The filter bar stays on the page, so that a mistaken filter can be removed.
  return load(0).then(
    () => body,
    (error) => errorState("This cannot be listed", error),
  );
}

/**
 * @param {string} folder
 * @param {GalleryPage["episodes"][number]} episode
 */
function tile(folder, episode) {
  const { matches, steps, rate, game, tester, split, task } = episode;
  const [first, end] = matches?.first ?? [0, steps];
  const matching = matches && `, ${format.duration(matches.steps / rate)} matching`;
  return thumbnail(
    folder,
    episode,
    Math.floor((first + end) / 2),
    matches?.first,
    [game, tester, split].filter(Boolean).join(" · "),
    [format.duration(steps / rate), matching],
    task,
  );
}
