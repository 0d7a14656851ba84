// The page that shows training runs side by side, and follows them as they train.

import {
  card,
  code,
  emptyState,
  errorMessage,
  heading,
  legend,
  table,
  warnings,
} from "../../components/layout.js";
import { lineChart, seriesColour } from "../../components/line-chart.js";
import { get, pageUrl, poll } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import * as format from "../../lib/format.js";
import { examplesCard } from "./examples.js";
import { lasiCard } from "./lasi.js";
import { differentDataWarning, scoreCards } from "./scores.js";

const REFRESH_MS = 2000;

/** @type {Page} */
export async function runsPage(query, signal, folders) {
  const names = query.getAll("in");
  const live = h("div");
  const problems = h("div");
  const evaluations = h("div");
  let drawn = "";
  let evaluated = "";
  let examplesLifetime = new AbortController();
  const refresh = async () => {
    /** @type {Run[]} */
    const runs = await Promise.all(names.map((name) => get("run", { in: name }, signal)));
    fill(problems, warnings(runs.flatMap(({ faults }) => faults)));
    const summary = JSON.stringify(runs);
    if (summary !== drawn) fill(live, lossCard(runs), differentDataWarning(runs), comparison(runs));
    const results = JSON.stringify(
      runs.map((run) => [
        run.scores,
        run.world_scores,
        run.idm_scores,
        run.lasi,
        run.examples,
        run.pictures_version,
      ]),
    );
    if (results !== evaluated) {
      examplesLifetime.abort();
      examplesLifetime = new AbortController();
      const until = AbortSignal.any([signal, examplesLifetime.signal]);
      const examples = await Promise.all(runs.map((run) => examplesCard(run, until)));
      fill(evaluations, examples, runs.filter(isWam).map(lasiCard));
    }
    drawn = summary;
    evaluated = results;
  };
  await refresh();
  poll(REFRESH_MS, signal, async () => {
    await refresh().catch((error) => fill(problems, warnings([errorMessage(error)])));
    return true;
  });

  const choices = folders
    .filter(({ kind }) => kind === "run")
    .map(({ name }) => runCheckbox(name, names));
  const title = names.length === 1 ? names[0] : "Runs";
  const dreamLinks = folders
    .filter(({ name, is_world }) => is_world && names.includes(name))
    .map(({ name }) =>
      h("a", { class: "button primary", href: pageUrl("dream", { in: name }) }, `Play in ${name}`),
    );
  const tools = [choices.length > 1 && choices, dreamLinks];
  const top = heading(title, "The curves follow training live", tools);
  return [top, problems, names.length ? [live, evaluations] : emptyState("Choose a run above")];
}

/**
 * @param {string} name
 * @param {string[]} chosen
 */
function runCheckbox(name, chosen) {
  const isChosen = chosen.includes(name);
  const toggled = isChosen ? chosen.filter((other) => other !== name) : [...chosen, name];
  const onchange = () =>
    location.assign(`#runs?${new URLSearchParams(toggled.map((name) => ["in", name]))}`);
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

/** @param {Run[]} runs */
function lossCard(runs) {
  const rows = runs.flatMap(({ metrics }) => metrics);
  const losses = [...new Set(rows.flatMap(Object.keys))].filter(
    (name) => /^(loss|validation_loss$)/.test(name) && rows.some((row) => row[name]),
  );
  const panels = losses.map((loss) => {
    const series = runs.map(({ name, metrics }, index) => ({
      name,
      colour: seriesColour(index),
      points: metrics.filter((row) => loss in row).map((row) => ({ x: row.step, y: row[loss] })),
    }));
    // The first steep fall would flatten all the rest.
    const from = Math.min(...series.map(({ points }) => points.at(-1)?.x ?? Infinity)) / 20;
    return lineChart(loss, "step", series, {
      x: [0, ...runs.map(({ header }) => header.steps)],
      from,
    });
  });
  const key = legend(runs.map(({ name }, index) => [name, seriesColour(index)]));
  const waiting = emptyState(
    "No metrics yet",
    "The curves begin with the model's own training, which follows that of any autoencoder.",
  );
  return card(
    "Losses",
    key,
    panels.length ? h("div", { class: "panels losses" }, panels) : waiting,
  );
}

/** @param {Run[]} runs */
function comparison(runs) {
  const names = runs.map(({ name }) => name);
  const settings = runs.map(({ header }) => new Map(flatten(header.config ?? {})));
  const differing = [...new Set(settings.flatMap((all) => [...all.keys()]))].filter((name) =>
    settings.some((all) => all.get(name) !== settings[0].get(name)),
  );
  const progress = runs.map(({ metrics, header }) => {
    const step = metrics.at(-1)?.step ?? 0;
    const words = `${format.count(step)} of ${format.count(header.steps)}`;
    return [step < header.steps && h("progress", { max: header.steps, value: step }), " ", words];
  });
  const facts = [
    ["Steps", ...progress],
    ["Model", ...runs.map(({ header }) => `${header.model}, ${header.preset}`)],
    ["Seed", ...runs.map(({ header }) => header.seed)],
    ...differing.map((name) => [code(name), ...settings.map((all) => all.get(name) ?? "–")]),
  ];
  return h(
    "div",
    { class: "grid wide" },
    card(
      "Settings",
      runs.length > 1 && "only the settings that differ are shown",
      table(["", ...names], facts, 1),
    ),
    scoreCards(runs),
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
