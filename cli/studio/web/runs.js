// Training runs side by side, as they train.

import { get, link, poll } from "./api.js";
import { fill, h } from "./dom.js";
import { examplesCard } from "./examples.js";
import * as format from "./format.js";
import { lasiCard } from "./lasi.js";
import { card, code, empty, heading, legend, messageOf, table, warnings } from "./parts.js";
import { colourOf, plot } from "./plot.js";
import { differentPlayWarning, scoreCards } from "./scores.js";

const REFRESH_MS = 2000;

/** @type {View} */
export async function runs(query, signal, places) {
  const names = query.getAll("in");
  const [live, trouble, evaluations] = [h("div"), h("div"), h("div")];
  let [drawn, evaluated, leave] = ["", "", new AbortController()];
  const refresh = async () => {
    /** @type {Run[]} */
    const shown = await Promise.all(names.map((name) => get("run", { in: name }, signal)));
    fill(trouble, warnings(shown.flatMap(({ faults }) => faults)));
    const summary = JSON.stringify(shown);
    if (summary !== drawn)
      fill(live, lossCard(shown), differentPlayWarning(shown), comparison(shown));
    const results = JSON.stringify(
      shown.map((run) => [
        run.scores,
        run.world_scores,
        run.lasi,
        run.examples,
        run.pictures_version,
      ]),
    );
    if (results !== evaluated) {
      leave.abort();
      leave = new AbortController();
      const until = AbortSignal.any([signal, leave.signal]);
      const examples = await Promise.all(shown.map((run) => examplesCard(run, until)));
      fill(evaluations, examples, shown.filter(isWam).map(lasiCard));
    }
    [drawn, evaluated] = [summary, results];
  };
  await refresh();
  poll(REFRESH_MS, signal, async () => {
    await refresh().catch((error) => fill(trouble, warnings([messageOf(error)])));
    return true;
  });

  const choices = places
    .filter(({ kind }) => kind === "run")
    .map(({ name }) => choice(name, names));
  const title = names.length === 1 ? names[0] : "Runs";
  const entrances = places
    .filter(({ name, is_world }) => is_world && names.includes(name))
    .map(({ name }) =>
      h("a", { class: "button primary", href: link("dream", { in: name }) }, `Play in ${name}`),
    );
  const tools = [choices.length > 1 && choices, entrances];
  const top = heading(title, "The curves follow training live", tools);
  return [top, trouble, names.length ? [live, evaluations] : empty("Choose a run above")];
}

/**
 * @param {string} name
 * @param {string[]} chosen
 */
function choice(name, chosen) {
  const isChosen = chosen.includes(name);
  const toggled = isChosen ? chosen.filter((other) => other !== name) : [...chosen, name];
  const onchange = () =>
    location.assign(`#runs?${new URLSearchParams(toggled.map((it) => ["in", it]))}`);
  return h(
    "label",
    { class: "button" },
    h("input", { type: "checkbox", checked: isChosen, onchange }),
    name,
  );
}

/** @param {Run} run */
function isWam({ header }) {
  return header.model === "wam";
}

/** @param {Run[]} shown */
function lossCard(shown) {
  const rows = shown.flatMap(({ metrics }) => metrics);
  const losses = [...new Set(rows.flatMap(Object.keys))].filter(
    (name) => name.startsWith("loss") && rows.some((row) => row[name]),
  );
  const panels = losses.map((loss) => {
    const series = shown.map(({ name, metrics }, index) => ({
      name,
      colour: colourOf(index),
      points: metrics.filter((row) => loss in row).map((row) => ({ x: row.step, y: row[loss] })),
    }));
    // The first steep fall would flatten all the rest.
    const from = Math.min(...series.map(({ points }) => points.at(-1)?.x ?? Infinity)) / 20;
    return plot(loss, "step", series, { x: [0, ...shown.map(({ header }) => header.steps)], from });
  });
  const key = legend(shown.map(({ name }, index) => [name, colourOf(index)]));
  const waiting = empty("No metrics yet", "The autoencoder is trained first.");
  return card(
    "Losses",
    key,
    panels.length ? h("div", { class: "panels losses" }, panels) : waiting,
  );
}

/** @param {Run[]} shown */
function comparison(shown) {
  const names = shown.map(({ name }) => name);
  const settings = shown.map(({ header }) => new Map(flatten(header.config ?? {})));
  const differing = [...new Set(settings.flatMap((all) => [...all.keys()]))].filter((name) =>
    settings.some((all) => all.get(name) !== settings[0].get(name)),
  );
  const progress = shown.map(({ metrics, header }) => {
    const step = metrics.at(-1)?.step ?? 0;
    const words = `${format.count(step)} of ${format.count(header.steps)}`;
    return [step < header.steps && h("progress", { max: header.steps, value: step }), " ", words];
  });
  const facts = [
    ["Steps", ...progress],
    ["Model", ...shown.map(({ header }) => `${header.model}, ${header.preset}`)],
    ["Seed", ...shown.map(({ header }) => header.seed)],
    ...differing.map((name) => [code(name), ...settings.map((all) => all.get(name) ?? "–")]),
  ];
  return h(
    "div",
    { class: "grid wide" },
    card("Settings", shown.length > 1 && "those that differ", table(["", ...names], facts, 1)),
    scoreCards(shown),
  );
}

/**
 * @param {object} settings
 * @returns {[string, string][]}
 */
function flatten(settings, prefix = "") {
  return Object.entries(settings).flatMap(([name, value]) =>
    value && typeof value === "object" && !Array.isArray(value)
      ? flatten(value, `${prefix}${name}.`)
      : [/** @type {[string, string]} */ ([prefix + name, JSON.stringify(value)])],
  );
}
